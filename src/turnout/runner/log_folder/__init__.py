"""The process that talks to a remote log folder. It runs where the providers and the secrets backend are."""
