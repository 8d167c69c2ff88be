"""Rendering or running one task outside any run. `runner/task_test` does the work, in the source's interpreter."""
