"""Snapshots of a source's files, which let a run keep all its code. Nothing here opens the database."""
