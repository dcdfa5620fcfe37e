"""Spreads cells over worker processes on this machine."""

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
from vtgbench.harness.launch.run_worker import Outcome
from vtgbench.harness.train.spec import RunSpec

log = logging.getLogger(__name__)


def devices(plans: Sequence[RunSpec], jobs: int | None) -> list[str | None]:
    """One for each worker; None leaves a cell's own. GPUs are taken in turn, and shared if there are more jobs."""
    free = all(plan.runtime.on_gpu and plan.settings.device in ("auto", "cuda") for plan in plans)
    gpus = torch.cuda.device_count() if free else 0
    return [f"cuda:{slot % gpus}" if gpus else None for slot in range(jobs or max(gpus, 1))]


class Worker:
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

    def give(self, plan: RunSpec) -> None:
        if self.process is None:
            self._start()
        cell = replace(plan.cell, settings=replace(plan.settings, device=self.device or plan.settings.device))
        with suppress(BrokenPipeError):  # `outcome` tells of that
            self.requests.send((cell, plan.digests["run"]))

    def outcome(self) -> Outcome:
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
        if (process := self.process) is None:
            return None
        self.process = None
        self.requests.close()
        status = process.wait()
        self.answers.close()
        return status


def in_workers(
    plans: Sequence[RunSpec], slots: Sequence[str | None], announce: Callable[[RunSpec, str], None]
) -> Iterator[tuple[RunSpec, Outcome]]:
    """A cell whose pre-training another worker has begun goes after those that can start at once."""
    threads = max(1, torch.get_num_threads() // len(slots))
    waiting, busy = list(plans), dict[Worker, RunSpec]()
    with ExitStack() as stack:
        idle = [stack.enter_context(closing(Worker(n, device, threads))) for n, device in enumerate(slots, 1)]
        while waiting or busy:
            while waiting and idle:
                begun = {plan.shared_work for plan in busy.values()} - {None}
                place = next((place for place, plan in enumerate(waiting) if plan.shared_work not in begun), 0)
                worker = idle.pop(0)
                busy[worker] = waiting.pop(place)
                announce(busy[worker], f"job {worker.number}")
                worker.give(busy[worker])
            ready = wait([worker.answers for worker in busy])
            for worker in [worker for worker in busy if worker.answers in ready]:
                yield busy.pop(worker), worker.outcome()
                idle.append(worker)
