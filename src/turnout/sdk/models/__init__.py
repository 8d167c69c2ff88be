"""Airflow's database models and sessions, as far as they go without SQLAlchemy. `orm` has the rest."""
