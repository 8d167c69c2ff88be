"""`turnout check`: what can go wrong in any run of a DAG. Each module looks for one kind of fault."""
