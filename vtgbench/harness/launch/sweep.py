"""Runs a grid of cells. Everything is planned and checked before the first one trains."""

import gc
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from vtgbench.api import RunError, UserError
from vtgbench.configs.launch import Launch
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.settings import Settings
from vtgbench.errors import Problems
from vtgbench.formats.results import Failure, Result
from vtgbench.harness.launch import local, slurm
from vtgbench.harness.launch.run_worker import Outcome, RunWorker, note_failure
from vtgbench.harness.train.spec import RunSpec, make_spec
from vtgbench.harness.workspace import LOG_FILE
from vtgbench.io.cache import cache_folder
from vtgbench.io.files import check_writable
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


@dataclass
class Sweep:
    results: list[Result] = field(default_factory=list)  # of the cells that finished, in the grid's order
    failures: list[Failure] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)


def run_cells(cells: Sequence[RunConfig[Settings]], launch: Launch, catalog: Catalog) -> Sweep:
    bench = RunWorker(catalog)
    gc.freeze()  # or reading annotations sets off many searches through all of torch's objects
    try:
        plans = _plan(cells, launch, bench)
    finally:
        gc.unfreeze()
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, Failure] = {}
    for plan, outcome in _carry_out(plans, launch, bench):
        outcomes[id(plan)] = outcome
        if isinstance(outcome, Exception):
            failures[id(plan)] = note_failure(plan, outcome)
            log.info("  failed: %s, seed %d", plan.title, plan.settings.seed)
    sweep = Sweep()
    for plan in plans:
        if isinstance(outcome := outcomes[id(plan)], UserError | RunError):
            sweep.failures.append(failures[id(plan)] | {"log": str(plan.folder / LOG_FILE)})
            sweep.errors.append(type(outcome)(f"{plan.title} failed, in {plan.folder}:\n{outcome}"))
        else:
            sweep.results.append(outcome)
    return sweep


def planned_here(cell: RunConfig[Settings], launch: Launch) -> RunConfig[Settings]:
    """A login node has none of its jobs' GPUs."""
    return cell if launch.launcher == "local" else replace(cell, settings=replace(cell.settings, device="cpu"))


def _plan(cells: Sequence[RunConfig[Settings]], launch: Launch, bench: RunWorker) -> list[RunSpec]:
    if launch.launcher == "slurm":
        slurm.check_slurm(launch.slurm)
    check_writable(cache_folder(), "Set VTGBENCH_CACHE to another folder.")
    problems, plans = Problems(), []
    for cell in cells:
        with problems.caught():
            plans.append(make_spec(planned_here(cell, launch), bench.plugins))
    problems.check()
    for out in {plan.settings.out for plan in plans if not plan.finished}:
        check_writable(out, "Choose another folder with out=.")
    # Workers and cluster jobs share the extraction among them.
    alone = launch.launcher == "local" and len(local.devices(plans, launch.jobs)) == 1
    for plan in plans:
        if plan.source and (alone or not plan.source.root.cached):
            with problems.caught():
                bench.ready(plan)
    problems.check()
    return plans


def _last_tried(plan: RunSpec) -> float:
    path = plan.folder / LOG_FILE
    return path.stat().st_mtime if path.exists() and not plan.finished else 0.0


def _carry_out(plans: Sequence[RunSpec], launch: Launch, bench: RunWorker) -> Iterator[tuple[RunSpec, Outcome]]:
    """Cells that were tried before go last, so that one that takes the process down cannot hold up the rest."""
    numbers = {id(plan): number for number, plan in enumerate(plans, 1)}

    def announce(plan: RunSpec, where: str = "") -> None:
        log.info(
            "[%d/%d] %s, seed %d%s",
            numbers[id(plan)],
            len(plans),
            plan.title,
            plan.settings.seed,
            where and f": {where}",
        )

    slots, ordered = local.devices(plans, launch.jobs), sorted(plans, key=_last_tried)
    away = [plan for plan in ordered if not plan.finished and (launch.launcher == "slurm" or len(slots) > 1)]
    elsewhere = set(map(id, away))
    for plan in ordered:
        if id(plan) not in elsewhere:
            announce(plan)
            yield plan, bench.attempt(plan)
    if launch.launcher == "slurm":
        yield from slurm.on_slurm(away, launch.slurm, lambda plan: plan.cell.values["device"], announce)
    elif away:
        yield from local.in_workers(away, slots, announce)
