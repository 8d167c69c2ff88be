"""Importing DAG files in other processes, and keeping the stored DAGs in step with their folder."""
