"""The rules of a run, as pure data and functions: no clock, database, socket or user code."""
