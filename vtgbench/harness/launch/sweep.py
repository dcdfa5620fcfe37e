"""Carries out the runs of a sweep. All are planned and checked before the first one trains."""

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
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch import local, slurm
from vtgbench.harness.launch.attempt import Outcome, attempt, note_failure
from vtgbench.harness.launch.baseline import blind_head
from vtgbench.harness.launch.run import is_finished, prepare_features
from vtgbench.harness.train.spec import RunSpec, make_spec
from vtgbench.harness.workspace import LOG_FILE
from vtgbench.io.cache import check_cache
from vtgbench.io.files import check_writable
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


@dataclass
class Sweep:
    """What came of a sweep's runs, in the grid's order."""

    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)


def run_sweep(configs: Sequence[RunConfig[Settings]], launch: Launch, catalog: Catalog) -> Sweep:
    """Plan the runs and carry them out. One that fails stops no other."""
    gc.freeze()  # or reading annotations sets off many searches through all of torch's objects
    try:
        specs = _plan(configs, launch, PluginCache(catalog))
    finally:
        gc.unfreeze()
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, Failure] = {}
    for spec, outcome in _carry_out(specs, launch):
        outcomes[id(spec)] = outcome
        if isinstance(outcome, Exception):
            failures[id(spec)] = note_failure(spec, outcome)
            log.info("  failed: %s, seed %d", spec.title, spec.settings.seed)
    sweep = Sweep()
    for spec in specs:
        if isinstance(outcome := outcomes[id(spec)], UserError | RunError):
            sweep.failures.append(failures[id(spec)] | {"log": str(spec.folder / LOG_FILE)})
            sweep.errors.append(type(outcome)(f"{spec.title} failed, in {spec.folder}:\n{outcome}"))
        else:
            sweep.results.append(outcome)
    return sweep


def plan_run(config: RunConfig[Settings], launch: Launch, plugins: PluginCache) -> RunSpec:
    """Return a run's specification. Slurm jobs are planned for the CPU, because the login node has no GPU."""
    if launch.launcher == "slurm":
        config = replace(config, settings=replace(config.settings, device="cpu"))
    problems = Problems()
    with problems.caught():
        spec = make_spec(config, plugins)
    with problems.caught():
        blind_head(plugins, config.settings.baseline)
    problems.check()
    return spec


def _plan(configs: Sequence[RunConfig[Settings]], launch: Launch, plugins: PluginCache) -> list[RunSpec]:
    if launch.launcher == "slurm":
        slurm.check_slurm(launch.slurm)
    check_cache()
    problems, specs = Problems(), []
    for config in configs:
        with problems.caught():
            specs.append(plan_run(config, launch, plugins))
    problems.check()
    for out in {spec.settings.out for spec in specs if not is_finished(spec)}:
        check_writable(out, "Choose another folder with out=.")
    # Workers and cluster jobs share the extraction among them.
    alone = launch.launcher == "local" and len(local.devices(specs, launch.jobs)) == 1
    for spec in specs:
        if spec.source and (alone or not spec.source.root.backbone.extracts):
            with problems.caught():
                prepare_features(spec)
    problems.check()
    return specs


def _last_tried(spec: RunSpec) -> float:
    path = spec.folder / LOG_FILE
    return path.stat().st_mtime if path.exists() and not spec.is_trained else 0.0


def _carry_out(specs: Sequence[RunSpec], launch: Launch) -> Iterator[tuple[RunSpec, Outcome]]:
    """Runs that were tried before go last, so that one that takes the process down cannot hold up the rest."""
    numbers = {id(spec): number for number, spec in enumerate(specs, 1)}

    def announce(spec: RunSpec, where: str = "") -> None:
        log.info("[%d/%d] %s, seed %d%s", numbers[id(spec)], len(specs), spec.title, spec.settings.seed, where)

    slots = local.devices(specs, launch.jobs)
    here, away = launch.launcher == "local" and len(slots) == 1, []
    for spec in sorted(specs, key=_last_tried):
        if here or is_finished(spec):
            announce(spec)
            yield spec, attempt(spec)
        else:
            away.append(spec)
    if launch.launcher == "slurm":
        yield from slurm.on_slurm(away, launch.slurm, announce)
    elif away:
        yield from local.in_workers(away, slots, announce)
