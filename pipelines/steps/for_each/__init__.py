"""Steps that run once for each item of a list."""
