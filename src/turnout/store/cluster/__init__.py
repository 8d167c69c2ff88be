"""The tables by which several machines share PostgreSQL: leases, assignments and shipped logs."""
