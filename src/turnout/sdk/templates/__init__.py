"""Rendering an operator's template fields with Jinja."""
