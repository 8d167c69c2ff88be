- id: turnout-check
  name: turnout check
  description: Find tasks that cannot run, skipped joins and hidden failures in Airflow DAG files.
  entry: turnout check --only-dag-files
  language: python
  types: [python]
  # One command imports the files side by side, and prints one summary.
  require_serial: true
