"""Getting logs off the machine that writes them, for every executor."""
