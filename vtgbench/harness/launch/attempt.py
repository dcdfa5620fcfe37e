"""One try at one run. Whatever goes wrong stays with that run."""

from contextlib import suppress

from vtgbench.api import RunError, UserError
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.settings import Settings
from vtgbench.formats.results import FAILURE_FILE, FAILURE_FORMAT, RESULT_FILE, Failure, Result
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.run import run
from vtgbench.harness.train.pretraining import Pretrained
from vtgbench.harness.train.spec import RunSpec, make_spec
from vtgbench.harness.workspace import LOG_FILE
from vtgbench.io.files import write_json

Outcome = Result | UserError | RunError


def attempt(spec: RunSpec) -> Outcome:
    """Carry out a run, and return its result or its error."""
    try:
        return run(spec)
    except Exception as error:
        return _plain(error)


def attempt_config(plugins: PluginCache, config: RunConfig[Settings], planned: str) -> Outcome:
    """Like `attempt`, in a process that did not plan the sweep. `planned` is the digest that the run had there."""
    try:
        if (spec := make_spec(config, plugins)).digest != planned:
            raise RunError("Its files or code have changed since the sweep was planned. Start the sweep again.")
    except Exception as error:
        return _plain(error)
    return attempt(spec)


def _plain(error: Exception) -> UserError | RunError:
    """Return the error without its traceback, which would keep the failed run's tensors alive."""
    if isinstance(error, UserError):
        return UserError(*error.problems)
    return RunError(str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}")


def note_failure(spec: RunSpec, error: UserError | RunError) -> Failure:
    """Record a failure in the run's folder, for leaderboards. On a full disk that fails too, and nothing is lost."""
    failure = Failure(
        format=FAILURE_FORMAT,
        data=str(spec.settings.data.name),
        labels=spec.labels,
        seed=spec.settings.seed,
        error=str(error),
        log=LOG_FILE,
    )
    with suppress(OSError):
        if not (spec.folder / RESULT_FILE).exists():
            write_json(spec.folder / FAILURE_FILE, failure)
        with (spec.folder / LOG_FILE).open("a", encoding="utf-8") as file:
            print(f"The run failed: {error}", file=file)
    return failure


def shared_work(spec: RunSpec) -> str | None:
    """Name the first piece of work that the run lacks and that others may need too: a pre-training, or its model."""
    if spec.is_trained:
        return None
    source = spec.source
    return source.model_digest if isinstance(source, Pretrained) and not source.path.exists() else spec.digest
