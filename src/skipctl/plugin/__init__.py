"""The pytest plugin's entry point. Until a database is given, it adds its options and no more."""

from __future__ import annotations

import os

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("skipctl", "known issues (skipctl)")
    repeatable = {
        "db": ("DIR", "apply this database of known issues"),
        "driver": ("[SCALE=]VERSION", "use this driver version instead of detecting it"),
        "tag": ("TAG", "give this machine a tag, such as lts"),
    }
    single = {
        "platform": ("NAME", "use this platform instead of detecting it"),
        "os": ("NAME", "use this system: linux, windows or macos"),
        "device": ("BACKEND[:INDEX]", "choose among several GPUs, as in xpu:1"),
    }
    for name, (metavar, text) in {**repeatable, **single}.items():
        group.addoption(
            f"--skipctl-{name}",
            action="append" if name in repeatable else "store",
            metavar=metavar,
            help=f"{text} (or set SKIPCTL_{name.upper()})",
        )
    for name, text in {
        "off": "apply no rule",
        "strict": "fail a test that passes under an xfail rule",
        "deselect": "drop skipped tests from the run, as -k does",
    }.items():
        group.addoption(f"--skipctl-{name}", action="store_true", help=text)
    parser.addini("skipctl_db", "databases of known issues, one a line", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    is_wanted = config.option.skipctl_db or config.getini("skipctl_db") or os.getenv("SKIPCTL_DB")
    if is_wanted and not config.option.skipctl_off and not config.option.help:
        from skipctl.plugin.startup import switch_on

        switch_on(config)
