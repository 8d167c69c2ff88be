"""A graph as a picture: where its boxes go, how its tasks stand, and the SVG of both."""
