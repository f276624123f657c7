"""A module of the user's own, from which test_function.py takes a helper."""

FACTOR = 3


def tripled(number):
    if number < 0:
        raise ValueError(f"{number} is negative")
    return number * FACTOR
