"""The folder of a piece of training, held by one process at a time."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vtgbench.api.hooks import PROJECT

log = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.pt"
LOG_FILE = "log.txt"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder, waiting for any other process that does. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout  # slow to import, and `score` mostly does without it

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another process that is working in %s", folder)
        lock.acquire()
    try:
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        yield
    finally:
        lock.release()


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk the run itself fails, and says so once."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Copy the log into the folder, with the traceback of any error."""
    handler = _LogFile(folder / LOG_FILE, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger(PROJECT)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    except Exception:
        log.debug("Failed:", exc_info=True)
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        with suppress(OSError):
            handler.close()
