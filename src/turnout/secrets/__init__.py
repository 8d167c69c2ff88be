"""Connections and secrets: encrypted when stored, and masked when shown. The scheduler and tasks both use this."""
