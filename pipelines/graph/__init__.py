"""Turns a graph of steps into states. It knows no kind of step."""
