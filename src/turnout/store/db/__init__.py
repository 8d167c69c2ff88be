"""The connection to SQLite or PostgreSQL, and what differs between the two."""
