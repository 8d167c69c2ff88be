"""Assets: what is known of each, and their events."""
