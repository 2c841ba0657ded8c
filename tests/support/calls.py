"""A measure of cost that does not depend on how busy the machine is."""

import cProfile


def calls_made(function):
    """Return how many calls a function makes, to built-in ones too, and its result."""
    profile = cProfile.Profile()
    result = profile.runcall(function)
    return sum(entry.callcount for entry in profile.getstats()), result
