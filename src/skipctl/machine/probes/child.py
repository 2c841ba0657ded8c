"""The child process that runs probes. It writes one JSON line as each finishes."""

from __future__ import annotations

import dataclasses
import importlib
import json
import os


def main(targets: list[str]) -> None:
    # Drivers print to stdout, so the answers take a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for target in targets:
        module, _, function = target.partition(":")
        gpus = getattr(importlib.import_module(module), function)()
        print(
            "\n" + json.dumps([dataclasses.asdict(gpu) for gpu in gpus]), file=answers, flush=True
        )
    os._exit(0)  # unloading a driver can crash or hang too
