"""For user code that runs as a plain script or a test, with no scheduler above it. A script server stands in."""
