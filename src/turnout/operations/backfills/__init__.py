"""Runs for a range of past dates."""
