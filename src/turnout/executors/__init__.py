"""Where a try runs: in a process that the scheduler forks, or on a worker."""
