"""Previews for `simulate`: what tasks would decide from a conf, and how they are linked to other DAGs."""
