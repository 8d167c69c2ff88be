"""A Celery worker: it is granted tickets, and runs their tasks as a scheduler runs its own."""
