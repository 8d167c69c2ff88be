"""Simulates DAGs together: the runs that triggers and assets start, and the sensors that wait for those."""
