"""Airflow's database models and sessions, without SQLAlchemy. The parts that need it are in `orm`."""
