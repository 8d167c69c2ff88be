"""Deadlines, and what alerts read of a DAG's earlier runs."""
