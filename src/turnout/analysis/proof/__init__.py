"""Describes all possible runs of a DAG in one formula, and queries it with a SAT solver."""
