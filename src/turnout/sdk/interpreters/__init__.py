"""Calling a task's function in another Python, which need not have Turnout."""
