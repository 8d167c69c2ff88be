"""Moving from an Airflow installation: planning, replaying and importing. Nothing of Airflow's is written."""
