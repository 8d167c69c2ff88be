"""What a scheduler needs on PostgreSQL: a lease, other schedulers, and workers. On SQLite none of it is loaded."""
