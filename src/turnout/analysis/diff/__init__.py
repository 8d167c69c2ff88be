"""How the behaviour of a DAG differs between two versions of it."""
