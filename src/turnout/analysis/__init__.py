"""Reasoning about graphs and runs, and putting the results into words."""
