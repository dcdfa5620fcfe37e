"""Spreads runs over worker processes on this machine."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

import torch

from vtgbench.api import RunError
from vtgbench.harness.launch.attempt import Outcome, shared_work
from vtgbench.harness.train.spec import RunSpec

log = logging.getLogger(__name__)


def devices(specs: Sequence[RunSpec], jobs: int | None) -> list[str | None]:
    """Return each worker's device; None leaves a run's own. GPUs are taken in turn, and shared among further jobs."""
    free = all(spec.runtime.on_gpu and spec.settings.device in ("auto", "cuda") for spec in specs)
    gpus = torch.cuda.device_count() if free else 0
    return [f"cuda:{slot % gpus}" if gpus else None for slot in range(jobs or max(gpus, 1))]


class Worker:
    """A process that carries out one run after another. It starts with its first."""

    def __init__(self, number: int, device: str | None, threads: int) -> None:
        self.number, self.device, self.threads = number, device, threads
        self.process: subprocess.Popen[bytes] | None = None

    def _start(self) -> None:
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", f"{__package__}.worker"]
        # In a session of its own it hears of Ctrl-C once, from this process.
        self.process = subprocess.Popen(
            command,
            stdin=their_input,
            stdout=their_output,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        os.close(their_input)
        os.close(their_output)
        self.requests, self.answers = Connection(our_output, readable=False), Connection(our_input, writable=False)
        threading.Thread(target=self._relay, args=[self.process.stderr], daemon=True).start()

    def _relay(self, lines: Iterator[bytes]) -> None:
        for line in lines:
            log.info("job %d %s", self.number, line.decode(errors="replace").rstrip())

    def give(self, spec: RunSpec) -> None:
        """Hand it a run."""
        if self.process is None:
            self._start()
        config = replace(spec.config, settings=replace(spec.settings, device=self.device or spec.settings.device))
        with suppress(BrokenPipeError):  # `outcome` tells of that
            self.requests.send((config, spec.digest))

    def outcome(self) -> Outcome:
        """Wait for the outcome of its run."""
        try:
            outcome = self.answers.recv()
        except EOFError:
            status = self.close()
            cause = (
                "was killed, perhaps for lack of memory" if status == -signal.SIGKILL else f"ended with status {status}"
            )
            return RunError(f"Its process {cause}.")
        if isinstance(outcome, RunError):  # after an error on a GPU, a process may be of no more use
            self.close()
        return outcome

    def close(self) -> int | None:
        """End the process, and return its exit status."""
        if (process := self.process) is None:
            return None
        self.process = None
        self.requests.close()
        status = process.wait()
        self.answers.close()
        return status


def in_workers(
    specs: Sequence[RunSpec], slots: Sequence[str | None], announce: Callable[[RunSpec, str], None]
) -> Iterator[tuple[RunSpec, Outcome]]:
    """Yield each run's outcome. One whose shared work another worker has begun goes after those that can start."""
    threads = max(1, torch.get_num_threads() // len(slots))
    waiting, busy = list(specs), dict[Worker, RunSpec]()
    with ExitStack() as stack:
        idle = [stack.enter_context(closing(Worker(n, device, threads))) for n, device in enumerate(slots, 1)]
        while waiting or busy:
            while waiting and idle:
                begun = {shared_work(spec) for spec in busy.values()} - {None}
                place = next((place for place, spec in enumerate(waiting) if shared_work(spec) not in begun), 0)
                worker = idle.pop(0)
                busy[worker] = waiting.pop(place)
                announce(busy[worker], f": job {worker.number}")
                worker.give(busy[worker])
            ready = wait([worker.answers for worker in busy])
            for worker in [worker for worker in busy if worker.answers in ready]:
                yield busy.pop(worker), worker.outcome()
                idle.append(worker)
