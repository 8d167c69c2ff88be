"""Making runs and driving them. It knows DAGs only as graphs, and runs no user code."""
