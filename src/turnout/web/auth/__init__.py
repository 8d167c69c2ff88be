"""Who is making a request, and whether they may."""
