"""What a user can do. Each operation is written once, for the commands, the web server and database sessions."""
