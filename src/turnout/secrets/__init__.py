"""Connections, and keeping secrets: encrypted at rest, masked where shown. Used on both sides of the socket."""
