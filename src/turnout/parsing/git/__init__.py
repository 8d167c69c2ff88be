"""Fetching a source from its git repository."""
