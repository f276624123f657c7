"""The AWS resources and permissions that a plan refers to."""
