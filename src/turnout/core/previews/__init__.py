"""What only a DAG's own code can tell a simulation."""
