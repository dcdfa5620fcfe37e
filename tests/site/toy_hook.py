"""A third-party package, installed by putting this folder on the path."""

from vtgbench.api import Registration, hookimpl


@hookimpl
def vtgbench_plugins():
    for name in ("Naive", "TwoPhase", "SelfTaught", "SetPredictor", "Exploding"):
        yield Registration("head", name.lower(), f"toy_models:{name}")
    yield Registration("data", "rated", "toy_models:Rated")
    yield Registration("head", "unimportable", "no_such_module:Head")
