"""Runs one command, and ends every process that it started once it ends or this script's stdin closes.

It is a process of its own, since the pipe closes even if the harness is killed outright.
Its first line of input is the command, as JSON.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

GRACE_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36
CANNOT_START = 127


def _end_descendants() -> None:
    """Send SIGTERM, so that the command can save its state, and then SIGKILL until no new process is left."""
    for end in (psutil.Process.terminate, *[psutil.Process.kill] * 3):
        descendants = psutil.Process().children(recursive=True)
        for process in descendants:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(descendants, timeout=GRACE_SECONDS)


def main() -> int:
    """Run the command that arrives on stdin, and return its exit status."""
    if sys.platform == "linux":  # orphans and daemons then become this process's children, where it finds them
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command, stop = json.loads(sys.stdin.readline()), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        child = subprocess.Popen(command["arguments"], cwd=command["cwd"], env=command["env"], stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"Cannot start {command['arguments'][0]}: {error}")
        return CANNOT_START

    def listen() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=listen, daemon=True).start()
    while (status := child.poll()) is None and not stop.wait(0.05):
        pass
    _end_descendants()
    if status is None:
        status = -signal.SIGTERM
    return status if status >= 0 else 128 - status  # a shell's code for death by a signal


if __name__ == "__main__":
    sys.exit(main())
