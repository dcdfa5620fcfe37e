"""Submits each cell as a Slurm job, through submitit."""

import pickle
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from vtgbench.api import RunError, UserError
from vtgbench.configs.launch import Slurm
from vtgbench.harness.launch.run_worker import Outcome, RunWorker
from vtgbench.harness.launch.worker import log_to_stderr
from vtgbench.harness.train.spec import RunSpec
from vtgbench.registry import Catalog

POLL_SECONDS = 2
REQUEUE_SECONDS = 1200  # a job that stays pre-empted for longer is on a cluster that cancels such jobs
MAX_TIMEOUTS = 30
UNFINISHED = ("", "UNKNOWN", "PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED")


class Job:
    def __call__(self, request: bytes) -> Outcome:
        log_to_stderr()
        bench = RunWorker(Catalog())  # first, since a cell may hold settings that a plugin's file defines
        return bench.attempt_cell(*pickle.loads(request))

    def checkpoint(self, request: bytes) -> Any:
        """submitit asks for this on pre-emption and at the time limit. The run's own checkpoint holds the state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, request)


def check_slurm(settings: Slurm) -> None:
    if not find_spec("submitit"):
        raise UserError('launcher=slurm needs submitit: pip install ".[slurm]" in a clone.')
    if not shutil.which("sbatch"):
        raise UserError("launcher=slurm needs Slurm's sbatch, which this machine lacks. Use a login node.")
    if odd := [option for option in settings.options if "=" not in option or not option.isprintable()]:
        raise UserError(f"slurm.options takes items of the form NAME=VALUE, not {odd[0]!r}.")


def on_slurm(
    plans: Sequence[RunSpec],
    settings: Slurm,
    device: Callable[[RunSpec], str],
    announce: Callable[[RunSpec, str], None],
) -> Iterator[tuple[RunSpec, Outcome]]:
    """The first cell that needs a pre-training does it, and the others wait for that job without holding a node."""
    leaders: dict[str | None, str] = {}
    jobs: list[tuple[RunSpec, Any]] = []
    alive: dict[str, float] = {}  # when each was last seen queued or running
    try:
        for plan in plans:
            cell = replace(plan.cell, settings=replace(plan.settings, device=device(plan)))
            job = _submit(plan, settings, leaders.get(plan.shared_work), pickle.dumps((cell, plan.digests["run"])))
            if plan.shared_work:
                leaders.setdefault(plan.shared_work, job.job_id)
            jobs.append((plan, job))
            alive[job.job_id] = time.monotonic()
            announce(plan, f"Slurm job {job.job_id}")
        while jobs:
            time.sleep(POLL_SECONDS)
            for place, (plan, job) in reversed(list(enumerate(jobs))):
                if (state := job.state.split(" ")[0]) in UNFINISHED:
                    alive[job.job_id] = time.monotonic()
                patience = REQUEUE_SECONDS if state == "PREEMPTED" else 0
                ended = state not in UNFINISHED and time.monotonic() >= alive[job.job_id] + patience
                if ended or job.paths.result_pickle.exists():
                    del jobs[place]
                    yield plan, _outcome(job)
    finally:
        for _, job in jobs:
            job.cancel(check=False)


def _submit(plan: RunSpec, settings: Slurm, after: str | None, request: bytes) -> Any:
    import submitit

    options = {name.lstrip("-"): value for name, _, value in (option.partition("=") for option in settings.options)}
    executor = submitit.SlurmExecutor(plan.folder / "slurm", max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name=plan.folder.name,
        partition=settings.partition,
        account=settings.account,
        time=settings.minutes,
        gpus_per_node=settings.gpus or None,
        cpus_per_task=settings.cpus,
        mem=f"{round(settings.memory_gb * 1024)}M",
        additional_parameters={"requeue": True, **options, **({"dependency": f"afterany:{after}"} if after else {})},
    )
    try:
        return executor.submit(Job(), request)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused a job: {str(error).strip()}. Check the slurm.* settings.") from None


def _outcome(job: Any) -> Outcome:
    try:
        return job.result()
    except Exception:
        return RunError(f"Slurm job {job.job_id} ended as {job.state}, without an answer. See {job.paths.stderr}.")
