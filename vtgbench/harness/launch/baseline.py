"""The blind guess that is scored beside every result, so that no table is without one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vtgbench.api import Choice, Head, Training, UserError
from vtgbench.api.digests import digest
from vtgbench.configs.settings import Settings
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.outcomes import Answers
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.identity import identify
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.factory import ModelFactory


def blind_head(plugins: PluginCache, choice: Choice) -> Head | None:
    """Return the head that the setting `baseline` names, if any."""
    if choice.name is None or choice.name in choice.keywords:
        return None
    head: Head = plugins.plugin(choice, TRIAL_INPUTS)
    if head.uses_video or head.uses_text or head.phases():
        raise UserError(f"baseline={choice.name} is not blind. Name a head that needs no training, or 'none'.")
    return head


@dataclass(frozen=True)
class Baseline:
    """A blind head, fitted on a training split. A sweep fits it once."""

    plugins: PluginCache
    settings: Settings
    train: Split | None
    tests: Sequence[Split]
    runtime: Runtime

    @property
    def digest(self) -> str | None:
        """A hash of all that decides its answers, or None if there is no baseline."""
        head, choice = blind_head(self.plugins, self.settings.baseline), self.settings.baseline
        if head is None or self.train is None:
            return None
        return digest([identify(choice, head), [split.digest for split in (self.train, *self.tests)]])

    def answers(self) -> tuple[dict[str, Any], Answers] | None:
        """Return what a result says of it and its answers, or None if there is nothing to fit it on."""
        return self.plugins.once(("baseline", self.digest, [split.name for split in self.tests]), self._guess)

    def _guess(self) -> tuple[dict[str, Any], Answers] | None:
        choice, train = self.settings.baseline, self.train
        head = blind_head(self.plugins, choice)
        if head is None or train is None or (head.supervision == "full" and not train.visible_to("full").queries):
            return None
        factory = ModelFactory(partial(self.plugins.catalog.build, choice), None, Training(), seed=0)
        predictor = HeadPredictor(factory.build(train, None, self.runtime).model, lambda videos: None, self.runtime)
        return {"head": choice.name, "supervision": head.supervision}, {
            x.name: predictor.predict(x) for x in self.tests
        }
