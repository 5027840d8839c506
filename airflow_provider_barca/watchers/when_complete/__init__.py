"""A run for each day, or other value, that has all of its parts."""
