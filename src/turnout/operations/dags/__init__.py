"""Finding, loading, describing, checking and pausing DAGs."""
