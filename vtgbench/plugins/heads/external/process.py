"""Runs a command with a log and a time limit, and leaves no process behind."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from vtgbench.api import RunError

SUPERVISOR = Path(__file__).with_name("process_supervisor.py")
TAIL_BYTES, TAIL_LINES = 4000, 12


def run_command(arguments: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, hours: float) -> None:
    """Run a command under the supervisor, appending its output to `log`. Raise a `RunError` if it fails."""
    command = {"arguments": list(arguments), "cwd": str(cwd), "env": dict(env)}
    with log.open("ab") as file:
        file.write(os.fsencode(f"$ {shlex.join(arguments)}\n"))
        file.flush()
        # In a session of its own, the supervisor outlives the Ctrl-C that it has to clean up after.
        supervisor = subprocess.Popen(
            [sys.executable, "-P", SUPERVISOR], stdin=subprocess.PIPE, stdout=file, stderr=file, start_new_session=True
        )
    assert supervisor.stdin is not None
    try:
        with supervisor.stdin as pipe:
            pipe.write(json.dumps(command).encode() + b"\n")
            pipe.flush()
            status = supervisor.wait(hours * 3600)
    except subprocess.TimeoutExpired:
        raise RunError(f"The command was stopped at its limit, 'hours: {hours:g}'. {_log_tail(log)}") from None
    finally:
        supervisor.wait()
    if status:
        raise RunError(f"The command ended with status {status}. {_log_tail(log)}")


def _log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    shown = ("".join(filter(str.isprintable, line)) for line in lines[-TAIL_LINES:])
    return "\n  ".join([f"{log} ends:", *shown])
