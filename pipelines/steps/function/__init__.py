"""Functions as steps."""
