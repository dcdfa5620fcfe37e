"""Submits each run as a Slurm job, through submitit."""

import pickle
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from vtgbench.api import RunError, UserError
from vtgbench.configs.launch import Slurm
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.attempt import Outcome, attempt_config, shared_work
from vtgbench.harness.launch.worker import log_to_stderr
from vtgbench.harness.train.spec import RunSpec
from vtgbench.registry import Catalog

POLL_SECONDS = 2
REQUEUE_SECONDS = 1200  # a job that stays pre-empted for longer is on a cluster that cancels such jobs
MAX_TIMEOUTS = 30
UNFINISHED = ("", "UNKNOWN", "PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED")


class Job:
    """What submitit runs on a node: one pickled run."""

    def __call__(self, request: bytes) -> Outcome:
        log_to_stderr()
        plugins = PluginCache(Catalog())  # first, since a run may hold settings that a plugin's file defines
        return attempt_config(plugins, *pickle.loads(request))

    def checkpoint(self, request: bytes) -> Any:
        """Queue the job again, on pre-emption and at the time limit. The run's own checkpoint holds the state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, request)


def check_slurm(settings: Slurm) -> None:
    """Raise a `UserError` if jobs cannot be submitted from here."""
    if not find_spec("submitit"):
        raise UserError('launcher=slurm needs submitit: pip install ".[slurm]" in a clone.')
    if not shutil.which("sbatch"):
        raise UserError("launcher=slurm needs Slurm's sbatch, which this machine lacks. Use a login node.")
    if odd := [option for option in settings.options if "=" not in option or not option.isprintable()]:
        raise UserError(f"slurm.options takes items of the form NAME=VALUE, not {odd[0]!r}.")


def on_slurm(
    specs: Sequence[RunSpec],
    settings: Slurm,
    announce: Callable[[RunSpec, str], None],
) -> Iterator[tuple[RunSpec, Outcome]]:
    """Submit the runs, and yield each one's outcome. Those that share work queue behind the job that does it."""
    leaders: dict[str | None, str] = {}
    jobs: list[tuple[RunSpec, Any]] = []
    alive: dict[str, float] = {}  # when each was last seen queued or running
    try:
        for spec in specs:
            config = replace(spec.config, settings=replace(spec.settings, device=spec.config.values["device"]))
            work = shared_work(spec)
            job = _submit(spec, settings, leaders.get(work), pickle.dumps((config, spec.digest)))
            if work:
                leaders.setdefault(work, job.job_id)
            jobs.append((spec, job))
            alive[job.job_id] = time.monotonic()
            announce(spec, f": Slurm job {job.job_id}")
        while jobs:
            time.sleep(POLL_SECONDS)
            for place, (spec, job) in reversed(list(enumerate(jobs))):
                if (state := job.state.split(" ")[0]) in UNFINISHED:
                    alive[job.job_id] = time.monotonic()
                patience = REQUEUE_SECONDS if state == "PREEMPTED" else 0
                ended = state not in UNFINISHED and time.monotonic() >= alive[job.job_id] + patience
                if ended or job.paths.result_pickle.exists():
                    del jobs[place]
                    yield spec, _outcome(job)
    finally:
        for _, job in jobs:
            job.cancel(check=False)


def _submit(spec: RunSpec, settings: Slurm, after: str | None, request: bytes) -> Any:
    import submitit

    options = {name.lstrip("-"): value for name, _, value in (option.partition("=") for option in settings.options)}
    executor = submitit.SlurmExecutor(spec.folder / "slurm", max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name=spec.folder.name,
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
