"""Words for how a process ended."""

import signal


def describe_exit(status: int) -> str:
    if status < 0:
        try:
            return f"{signal.Signals(-status).name}, {signal.strsignal(-status)}"
        except ValueError:
            return f"signal {-status}"
    return f"exit status {status:#x}" if status > 0xFFFF else f"exit status {status}"
