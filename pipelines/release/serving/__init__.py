"""Puts a model on an endpoint, or makes it the live one for batches."""
