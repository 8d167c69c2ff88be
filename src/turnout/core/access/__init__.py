"""Who may do what with a DAG."""
