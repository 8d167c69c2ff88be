"""The state machine of a run, and the parts that it is built from."""
