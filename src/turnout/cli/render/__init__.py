"""What commands print or write to files."""
