"""The event loop that drives runs. It knows DAGs only as graphs, and runs no user code."""
