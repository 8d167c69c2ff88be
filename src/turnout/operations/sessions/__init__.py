"""The server's half of a database session in DAG code: queries run on views, and writes become operations."""
