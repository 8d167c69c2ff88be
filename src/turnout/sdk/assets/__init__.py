"""Assets, which Airflow 2 calls datasets: declaring them, updating them, and reading their updates."""
