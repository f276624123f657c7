"""How long a machine waits between two looks at a job."""

import math

SHORTEST_WAIT = 10
LONGEST_WAIT = 300
SHARE_OF_AGE = 0.02

EVENTS_A_ROUND = 9
ROUNDS = 2200
"""An execution fails at 25,000 events. The rest is for attempts and the release."""


def next_wait(age: float, rounds_used: int, seconds_still_needed: float) -> int:
    """2% of the job's age, within bounds. Once half the rounds are gone, just enough for the rest to last."""
    wait = min(max(age * SHARE_OF_AGE, SHORTEST_WAIT), LONGEST_WAIT)
    if rounds_used >= ROUNDS / 2:
        # A job can outlive its limit while it waits for capacity, so some time is always still needed.
        wait = max(wait, max(seconds_still_needed, age / 10) / max(ROUNDS - rounds_used, 50))
    return math.ceil(wait)
