"""Rendering or running one task outside any run. It reads what is stored, and stores nothing."""
