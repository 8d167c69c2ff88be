"""Callbacks, notifiers and e-mail."""
