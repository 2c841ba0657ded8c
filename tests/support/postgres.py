"""A real PostgreSQL server on loopback, for as long as the tests run."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "p@ss/w0rd-of-the-tests"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def server():
    """Yield its address, without a database's name."""
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed")
    programs, port = Path(found).resolve().parent, free_port()
    # The server refuses to run as root.
    user = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, **user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        run(
            "initdb",
            "-U",
            "tests",
            "--pwfile=password",
            "-A",
            "password",
            "-E",
            "UTF8",
            "--no-sync",
        )
        options = (
            f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        )
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield f"postgresql://tests:p%40ss%2Fw0rd-of-the-tests@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
