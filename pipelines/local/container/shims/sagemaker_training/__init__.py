"""Stands in for the part of AWS's training toolkit that scripts import: `environment`."""
