"""Proving what a team says of every run of its DAG, or finding the smallest run that breaks it."""
