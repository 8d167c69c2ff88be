"""Installing providers and other packages that were written for Airflow."""
