"""A pytest plugin that adds up the CPU time spent in the hooks of the plugins under test."""

import inspect
import os
import time

import pytest

MEASURED = ("skipctl", "pytest_skip")
spent = 0.0


def _timed(function):
    def call(*arguments):
        global spent
        before, started = spent, time.process_time()
        try:
            return function(*arguments)
        finally:
            spent = before + time.process_time() - started  # hooks can call hooks

    return call


def _timed_wrapper(function):
    def wrap(*arguments):
        steps = function(*arguments)
        outcome = yield _timed(next)(steps)
        try:
            _timed(steps.send)(outcome)
        except StopIteration:
            return

    return wrap


def pytest_plugin_registered(plugin, manager):
    for hook in manager.get_hookcallers(plugin) or ():
        for implementation in hook.get_hookimpls():
            function = implementation.function
            if implementation.plugin is plugin and function.__module__.startswith(MEASURED):
                is_wrapper = inspect.isgeneratorfunction(function)
                implementation.function = (_timed_wrapper if is_wrapper else _timed)(function)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    with open(os.environ["METER_FILE"], "w") as stream:
        stream.write(repr(spent))
