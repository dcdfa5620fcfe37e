"""The built-in plugins, which arrive through the same hook as any other package's."""

from collections.abc import Iterator
from pathlib import Path

from vtgbench.api.hooks import Kind, Registration, hookimpl

RECIPES = Path(__file__).parents[1] / "configs" / "recipes"
TARGETS: dict[Kind, dict[str, str]] = {
    "backbone": {
        "features": "backbones.features:Features",
        "pixels": "backbones.pixels:Pixels",
        "protege": "backbones.protege.backbone:Protege",
    },
    "head": {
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
        "qvhighlights": "datasets.qvhighlights:QVHighlights",
        "tacos": "datasets.tacos:TACoS",
        "charades-cd": "datasets.charades:CharadesCD",
        "charades-cg": "datasets.charades:CharadesCG",
        "charades-sta": "datasets.charades:CharadesSTA",
        "shapes": "datasets.shapes.dataset:Shapes",
    },
    "text": {"glove": "text.glove:GloVe", "learned": "text.learned:Learned", "roberta": "text.roberta:RoBERTa"},
}


@hookimpl
def vtgbench_plugins() -> Iterator[Registration]:
    for kind, targets in TARGETS.items():
        for name, target in targets.items():
            recipe = RECIPES / f"{name}.yaml"
            yield Registration(kind, name, f"vtgbench.plugins.{target}", recipe if recipe.exists() else None)
