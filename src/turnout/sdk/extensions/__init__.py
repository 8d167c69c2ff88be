"""What plugins, providers and cluster policies build on, and how they are found."""
