"""The rows of the table, by subject. table.py says how to read them."""

Rows = list[tuple[str, str, str]]
