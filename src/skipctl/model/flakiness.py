"""How many passes in a row show that a test no longer fails now and then."""

import math

RISK = 0.05
ASSUMED_FAILURE_RATE = 0.05


def passes_needed(failure_rate: float = ASSUMED_FAILURE_RATE) -> int:
    """A test that still fails at this rate passes that often with a chance of at most RISK."""
    return math.ceil(math.log(RISK) / math.log(1 - failure_rate))
