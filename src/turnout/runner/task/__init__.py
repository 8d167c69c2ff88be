"""Running one try of a task, and its callbacks."""
