"""Rendering or running one task outside any run. Only `run` imports user code into the calling process."""
