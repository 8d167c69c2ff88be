"""The rows of the table of Airflow's import paths, by subject. table.py explains their format."""

Rows = list[tuple[str, str, str]]
