"""What a deferred task waits on."""
