"""The small helpers of airflow.utils."""
