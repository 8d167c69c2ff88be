"""How a process that runs user code talks to its supervisor: over a socket, and through a status file."""
