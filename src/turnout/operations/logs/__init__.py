"""Reading the logs of tasks, wherever they are kept."""
