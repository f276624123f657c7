"""Code that the handlers share."""
