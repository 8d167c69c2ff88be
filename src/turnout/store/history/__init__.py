"""A DAG's runs by their logical dates."""
