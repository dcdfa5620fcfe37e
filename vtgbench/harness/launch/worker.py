"""A worker process. It takes pickled runs from its parent on stdin, and answers each on stdout."""

import logging
import os
import pickle
import queue
import signal
import threading
from multiprocessing.connection import Connection

from vtgbench.api.hooks import PROJECT
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.attempt import attempt_config
from vtgbench.registry import Catalog

GRACE_SECONDS = 10


def log_to_stderr() -> None:
    """Send the log to stderr, where the parent or Slurm collects it."""
    logging.getLogger(PROJECT).setLevel(logging.INFO)
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    logging.getLogger(PROJECT).addHandler(handler)


def main() -> None:
    """Carry out runs until the parent closes the pipe."""
    requests, answers = Connection(os.dup(0), writable=False), Connection(os.dup(1), readable=False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a plugin's prints stay out of the answers
    pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                pending.put(requests.recv_bytes())
        except EOFError:  # the parent has finished or died, and no worker outlives it
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(GRACE_SECONDS)
            os._exit(1)

    log_to_stderr()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=listen, daemon=True).start()
        plugins = PluginCache(Catalog())  # first, since a run may hold settings that a plugin's file defines
        while True:
            answers.send(attempt_config(plugins, *pickle.loads(pending.get())))
    except KeyboardInterrupt:
        os._exit(0)


if __name__ == "__main__":
    main()
