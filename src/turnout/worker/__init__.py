"""A Celery worker: it claims assignments, and runs their tasks as a scheduler runs its own."""
