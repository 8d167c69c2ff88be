"""Files in object stores, through fsspec and Airflow's connections."""
