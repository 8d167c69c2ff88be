"""What can be done to DAGs and runs. Each is written once, for every interface."""
