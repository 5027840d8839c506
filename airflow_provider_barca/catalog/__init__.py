"""Which result stands for each Dataset and partition."""
