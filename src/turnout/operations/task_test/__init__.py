"""Rendering or running one task outside any run. Only `here` imports user code into the calling process."""
