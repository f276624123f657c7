"""Repairs change the next attempt's settings, and the planner picks one."""
