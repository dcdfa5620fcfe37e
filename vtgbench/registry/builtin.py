"""The built-in plugins, which arrive through the same hook as any other package's."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from vtgbench.api import Measures, UserError
from vtgbench.api.hooks import Kind, Registration, hookimpl
from vtgbench.api.task import Task

RECIPES = Path(__file__).parents[1] / "configs" / "recipes"
TARGETS: dict[Kind, dict[str, str]] = {
    "backbone": {
        "features": "backbones.features:Features",
        "frames": "backbones.frames:Frames",
        "swin-b": "backbones.swin.backbone:SwinB",
        "swin-t": "backbones.swin.backbone:SwinT",
        "pixels": "backbones.pixels:Pixels",
        "protege": "backbones.protege.backbone:Protege",
    },
    "head": {
        "2d-tan": "heads.tan.head:TAN",
        "cnm": "heads.reconstruction.cnm:CNM",
        "cpl": "heads.reconstruction.cpl:CPL",
        "external": "heads.external.head:External",
        "moment-detr": "heads.moment_detr.head:MomentDETR",
        "psvl": "heads.psvl.head:PSVL",
        "similarity": "heads.similarity:Similarity",
        "vslnet": "heads.vslnet:VSLNet",
        "emb": "heads.emb.head:EMB",
        "gprank": "heads.gprank:GPRank",
        "predict-all": "heads.blind:PredictAll",
        "prior": "heads.blind:Prior",
    },
    "data": {
        "activitynet": "datasets.activitynet:ActivityNet",
        "activitynet-cd": "datasets.activitynet:ActivityNetCD",
        "activitynet-cg": "datasets.activitynet:ActivityNetCG",
        "files": "datasets.files:Files",
        "howto100m": "datasets.howto100m:HowTo100M",
        "qvhighlights": "datasets.qvhighlights:QVHighlights",
        "tacos": "datasets.tacos:TACoS",
        "charades-cd": "datasets.charades:CharadesCD",
        "charades-cg": "datasets.charades:CharadesCG",
        "charades-sta": "datasets.charades:CharadesSTA",
        "shapes": "datasets.shapes.dataset:Shapes",
    },
    "text": {
        "glove": "text.glove:GloVe",
        "learned": "text.learned:Learned",
        "roberta": "text.roberta:RoBERTa",
        "tower": "text.tower:Tower",
    },
}
TASKS = {"moments": "vtgbench.plugins.tasks.moments:Moments"}


def load_task(name: str, measures: Measures | None = None) -> Task:
    """Return the task of this name, for a dataset with these measures."""
    if name not in TASKS:
        raise UserError(f"Unknown task '{name}'. Known: {', '.join(TASKS)}.")
    return resolve_name(TASKS[name])(measures or Measures())


@hookimpl
def vtgbench_plugins() -> Iterator[Registration]:
    """List the built-in plugins."""
    for kind, targets in TARGETS.items():
        for name, target in targets.items():
            recipe = RECIPES / f"{name}.yaml"
            yield Registration(kind, name, f"vtgbench.plugins.{target}", recipe if recipe.exists() else None)
