"""Reading the stream of events, and the cursor of each consumer."""
