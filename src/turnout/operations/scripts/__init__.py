"""The script server: the database and the engine, for a plain script or a test in any interpreter."""
