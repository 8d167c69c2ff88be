"""A form made from a DAG's params."""
