"""Airflow's timetable classes, over the schedules of the core."""
