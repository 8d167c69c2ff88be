"""What a DAG file builds: DAGs, tasks, groups and their dependencies."""
