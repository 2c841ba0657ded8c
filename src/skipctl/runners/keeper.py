"""Run one command, and kill all that it started once it ends or the supervisor goes away.

The supervisor holds this process's stdin. It closes even if the supervisor is killed outright,
which no signal handler could report. The command's scratch folder is then removed here, as nobody
else may be left to do it. The command's exit status goes to stdout.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading

_SET_CHILD_SUBREAPER = 36
_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000
_REAPING_ROUNDS = 50


def _adopt_descendants() -> None:
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = ctypes.create_string_buffer(144)
        struct.pack_into("=I", limits, 16, _KILL_ON_JOB_CLOSE)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
    elif sys.platform == "linux":
        # Orphans, even those in a session of their own, become children of this process.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _kill(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)


def _kill_orphans() -> None:
    if sys.platform == "win32":
        return  # the job object does it when this process exits
    for _ in range(_REAPING_ROUNDS):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        import psutil

        orphans = psutil.Process().children(recursive=True)
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                orphan.kill()
        psutil.wait_procs(orphans, timeout=0.1)


def main(arguments: list[str]) -> None:
    scratch, *command = arguments
    abandoned = threading.Event()
    _adopt_descendants()
    try:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
        )
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return

    def kill_when_abandoned() -> None:
        os.read(0, 1)
        abandoned.set()
        _kill(child)

    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    for name in ("SIGTERM", "SIGINT"):
        signal.signal(getattr(signal, name), lambda *_: _kill(child))
    status = child.wait()
    _kill(child)
    _kill_orphans()
    try:
        os.write(1, str(status).encode())
    except OSError:
        abandoned.set()
    if abandoned.is_set():
        os.close(2)  # the log is in that folder, and Windows removes no open file
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
