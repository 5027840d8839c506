"""One attempt of a step, from its inputs to its events."""
