"""The stream of events that listeners, metrics and traces are given."""
