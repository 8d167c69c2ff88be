"""Roles, and what a database shows to a user who may see only some DAGs."""
