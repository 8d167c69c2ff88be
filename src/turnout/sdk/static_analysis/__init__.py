"""Reading the code of tasks without running it. Whatever is not understood counts as "could be anything"."""
