"""The whole loop on a small suite: red, green, verify, and the edits that the evidence proves."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def step(title, command, *, succeeds=True, lines=None):
    print(f"\n=== {title}\n$ {' '.join(command)}", flush=True)
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=Path(__file__).parent,
        env={**os.environ, "SKIPCTL_PLATFORM": "cpu", "PYTEST_ADDOPTS": "-p no:cacheprovider"},
        stdout=subprocess.PIPE if lines else None,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if lines:
        print(*done.stdout.splitlines()[:lines], f"... exit status {done.returncode}", sep="\n")
    if (done.returncode == 0) != succeeds:
        sys.exit(f"The demo did not expect exit status {done.returncode}.")


with tempfile.TemporaryDirectory() as scratch:
    evidence = os.path.join(scratch, "evidence.json")
    step("Without the database: failures, then a crash", ["pytest", "-q"], succeeds=False, lines=1)
    step("With it: green", ["pytest", "-q", "--skipctl-db", "skiplists"])
    step("Re-run what it hides", ["skipctl", "verify", "-o", evidence])
    step("The edits that the evidence proves", ["skipctl", "prune", evidence])
