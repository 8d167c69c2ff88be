"""The event loop, and the processes that a scheduler, a worker or a command starts for user code."""
