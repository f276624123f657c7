"""Applies rules to a job's log, one check at a time."""
