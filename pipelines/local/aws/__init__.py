"""The local cloud's smaller AWS services, one in each module."""
