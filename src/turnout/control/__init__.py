"""Making and changing runs from any process, whether or not their owner is alive."""
