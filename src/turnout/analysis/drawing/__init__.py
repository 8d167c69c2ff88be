"""Draws a graph: the layout of its boxes, the states to show in them, and the SVG."""
