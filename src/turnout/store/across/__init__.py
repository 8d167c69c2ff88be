"""Queries across all DAGs. None costs more as the history grows."""
