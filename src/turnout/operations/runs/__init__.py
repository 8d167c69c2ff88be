"""Triggering, clearing, marking, deleting and explaining runs, and running one in the foreground."""
