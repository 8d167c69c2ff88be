"""The requests that user code makes while it runs, and their handlers."""
