"""The consumers of the stream of events. Each runs in a process of its own."""
