"""Operators that providers have dropped and DAG files still use, each on top of the one that replaced it."""
