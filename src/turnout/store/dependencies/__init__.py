"""Queries for what ties runs and DAGs together."""
