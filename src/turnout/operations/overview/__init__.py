"""What needs attention across all DAGs, grouped by cause."""
