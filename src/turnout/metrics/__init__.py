"""Sending metrics to StatsD, Datadog and OpenTelemetry, under Airflow's settings. Each client is an extra."""
