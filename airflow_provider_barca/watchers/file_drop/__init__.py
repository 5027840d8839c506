"""A run for each new or changed file."""
