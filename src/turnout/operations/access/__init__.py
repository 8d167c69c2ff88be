"""A team's own roles, and what they give their users."""
