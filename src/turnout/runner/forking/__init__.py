"""Forking processes cheaply, and telling when an import is not safe to fork from."""
