"""The process in which a plugin's listeners get the stream of events, and the messages that it is fed with."""
