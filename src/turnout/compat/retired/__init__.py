"""Operators and names that Airflow or its providers have dropped, but that DAG files still use."""
