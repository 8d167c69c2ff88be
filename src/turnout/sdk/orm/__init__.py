"""The part of a database session that needs SQLAlchemy. Only code that opens a session or builds a query loads it."""
