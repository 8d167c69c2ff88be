"""Every run of a DAG at once, as a formula that a SAT solver answers questions about."""
