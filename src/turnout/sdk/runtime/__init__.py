"""What a task uses while it runs: its context, XComs, Variables and connections."""
