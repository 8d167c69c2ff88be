"""What DAG files call. Users reach it as `airflow.*` or from `turnout`; its own module paths are internal."""
