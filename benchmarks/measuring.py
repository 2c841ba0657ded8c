"""Run a command and read its CPU time and peak memory from the kernel. POSIX only."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

_CACHEGRIND = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]


class Cost(NamedTuple):
    cpu: float
    """Seconds; or billions of instructions, if those are counted."""
    wall: float
    megabytes: float


class Bench:
    def __init__(self, folder, rounds, *, counts_instructions=False):
        self.counts_instructions = counts_instructions
        self.unit = "G instructions" if counts_instructions else "s"
        self.folder, self.rounds, self.missed = folder, rounds, []
        self.environment = {
            **os.environ,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": str(Path(__file__).parent),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONHASHSEED": "0",
        }

    def python(self, *arguments, cwd=".", statuses=(0,), under=()):
        started = time.monotonic()
        with open(self.folder / "output", "w") as output:
            command = [*under, sys.executable, *map(str, arguments)]
            child = subprocess.Popen(
                command, cwd=self.folder / cwd, env=self.environment, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if statuses and child.returncode not in statuses:
            sys.exit(f"{command} exited {child.returncode}:\n{self.output()[-2000:]}")
        wall = time.monotonic() - started
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)

    def _counted(self, arguments, cwd):
        with tempfile.TemporaryDirectory() as folder:
            tool = [*_CACHEGRIND, f"--cachegrind-out-file={folder}/%p"]
            cost = self.python(*arguments, cwd=cwd, under=tool)
            totals = (f.read_bytes().rpartition(b"summary:")[2] for f in Path(folder).iterdir())
            return cost._replace(cpu=sum(map(int, totals)) / 1e9)

    def output(self):
        return (self.folder / "output").read_text()

    def side_by_side(self, *commands, cwd=".", rounds=None):
        """Take turns, and keep the best of each: a shared machine only ever adds time."""
        if self.counts_instructions:  # the count does not depend on what else runs
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda command: self._counted(command, cwd), commands))
        runs = [[self.python(*c, cwd=cwd) for c in commands] for _ in range(rounds or self.rounds)]
        return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*runs, strict=True)]

    def report(self, name, value, unit="x", *, most=None, least=None, beside=""):
        goal = f"at most {most}" if most else f"at least {least}" if least else ""
        if (most and value > most) or (least and value < least):
            self.missed.append(name)
            goal += " MISSED"
        print(f"{name:<52} {value:8.3f} {unit:<3} {goal:<20} {beside}", flush=True)
