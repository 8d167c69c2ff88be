"""How DAGs depend on each other: through assets, by triggering, and by waiting."""
