"""Simulate a fleet's histories, and print the figures. Exits 1 on a red CI or a missed removal."""

import argparse
import sys
import time

from tests.simulator import excuses
from tests.simulator.driver import BY_CI, DELAYED, MISSED, RED, simulate

_FIGURES = ("histories", "runs of verify", "edits", BY_CI, "tests freed", RED, MISSED)
_APART = (
    excuses.REGRESSED,
    excuses.LUCKY,
    excuses.UNSUSPECTED,
    excuses.LOOKED_FIXED,
    excuses.UNREPORTED,
)
_LIMITS = (excuses.APART, excuses.UNREHEARSED, excuses.MISREAD, excuses.LOOKED_STEADY, DELAYED)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("--histories", type=int, default=300, metavar="N")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--trace", action="store_true", help="print each step of each history")
    parser.add_argument("--record", action="store_true", help="give prune CI's history too")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.histories)
    figures = simulate(seeds, print if options.trace else lambda _: None, records=options.record)
    for violation in figures.violations:
        print(violation)
    for name in _FIGURES:
        print(f"{figures.counts[name]:>8,}  {name}")
    print("Counted apart, as no tool could know:")
    for name in _APART:
        print(f"{figures.counts[name]:>8,}  {name}")
    print("Counted apart, as known limits of skipctl:")
    for name in _LIMITS:
        print(f"{figures.counts[name]:>8,}  {name}")
    print(f"{time.process_time():.0f} s of CPU time")
    return 1 if figures.violations else 0


if __name__ == "__main__":
    sys.exit(main())
