"""Our side of each comparison with a method's authors: the head, how it is loaded, and what is compared."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import head_cases as case
import torch

from vtgbench.api import Choice, Inputs
from vtgbench.api.renaming import load_renamed, their_name
from vtgbench.harness.model.module import Model
from vtgbench.harness.train.weights import adopt
from vtgbench.plugins.heads.emb import checkpoint as emb_names
from vtgbench.plugins.heads.emb.proposals import Proposals
from vtgbench.plugins.heads.reconstruction import trunk
from vtgbench.plugins.text.glove import GloVe
from vtgbench.plugins.text.learned import Learned
from vtgbench.registry import Catalog

# VSLNet's checkpoints cannot be imported, since they do not hold their alphabet. These names serve the test alone.
VSLNET_RENAMES = [
    ("^spelling.embedding", "embedding_net.char_emb.char_emb"),
    (r"^spelling.filters.(\d)", r"embedding_net.char_emb.char_convs.\1.0"),
    ("^encoder", "feature_encoder"),
    ("positions", "pos_embedding.position_embeddings"),
    (r"convolutions.(\d).norm", r"conv_block.layer_norms.\1"),
    (r"convolutions.(\d).depthwise", r"conv_block.depthwise_separable_conv.\1.0"),
    (r"convolutions.(\d).pointwise", r"conv_block.depthwise_separable_conv.\1.1"),
    (r"\.output", ".out_layer"),
    (r"\.(query|key|value|out_layer)", r".attention_block.\1.conv1d"),
    (r"\.norm(\d)", r".attention_block.layer_norm\1"),
    (r"^predictor\.(start|end)\.", r"predictor.\1_encoder.lstm."),
    (r"(start|end)_norm", r"\1_layer_norm"),
    (r"^ends.0.(\d)", r"predictor.start_block.\1.conv1d"),
    (r"^ends.1.(\d)", r"predictor.end_block.\1.conv1d"),
    *(rule for rule in emb_names.RENAMES if "_input" in rule[0] or "cq_" in rule[1] or "highlight" in rule[0]),
    (r"^fuser\.", ""),
]


def emb_outputs(head, batch):
    frames, proposals, real = head.frames(batch), Proposals(batch.video_mask), batch.video_mask
    ranks = head.rank(batch, frames, proposals).sigmoid()[proposals.mask]
    return {"logits": frames.logits.mT[real], "highlight": frames.highlight.sigmoid()[real], "proposals": ranks}


def tan_outputs(head, batch):
    scores = head.predict(batch).map
    return {"valid": scores.isfinite().nonzero()[:, 1:].unique(dim=0), "scores": scores[scores.isfinite()]}


def cpl_outputs(head, batch):
    x = head.project(batch)
    boxes, weights = head.propose(x)
    return {"boxes": boxes, "nll": head.nll(x, weights.transpose(0, 1), head.dropout).T}


def psvl_outputs(head, batch):
    span, attention = head.locate(batch)
    return {"span": span, "attention": attention[batch.video_mask]}


def vslnet_outputs(head, batch):
    highlight, logits = head.logits(batch)
    return {"highlight": highlight.sigmoid()[batch.video_mask], "logits": logits.mT[batch.video_mask]}


def detr_outputs(head, batch):
    found = head.detect(batch)
    return {"boxes": found.boxes, "logits": found.logits, "saliency": found.saliency[batch.video_mask]}


@dataclass
class Subject:
    head: str
    options: dict
    outputs: Callable
    wrapper: str | None = None  # the key under which the authors save the weights
    training: bool = True  # with dropout off; CPL and CNM draw their hidden words only in training
    progress: float = 0.2

    def load(self, shapes, folder):
        options, encoder, weights = dict(self.options), None, case.checkpoint(shapes)
        if self.head in ("cpl", "cnm"):
            options["word_list"] = Path(folder, "words.txt")
            options["word_list"].write_text("\n".join(case.WORDS))
        elif self.head == "psvl":
            options["labels"], encoder = Path(folder, "labels.json"), Learned(dim=case.TEXT_DIM)
            options["labels"].write_text(json.dumps(psvl_labels()))
        elif self.head == "emb":
            Path(folder, "vectors.txt").write_text("a" + " 1" * case.TEXT_DIM + "\n")
            encoder = GloVe(vectors=Path(folder, "vectors.txt"))
            encoder.load()
        head = Catalog().build(Choice("head", self.head, options), Inputs(case.VIDEO_DIM, case.TEXT_DIM, 128))
        head.fit([], {})
        model = Model(head, encoder)
        if self.head == "vslnet":
            load_renamed(head, weights, VSLNET_RENAMES, "word_emb")
        else:
            torch.save({self.wrapper: weights, "epoch": 3} if self.wrapper else weights, Path(folder, "authors.pt"))
            adopt(Path(folder, "authors.pt"), model)
        return model.train(self.training)

    def batch(self, model, *padding):
        batch = case.annotated(model.head, *padding)
        if self.head == "psvl":  # its word vectors are in the checkpoint
            ids = torch.zeros_like(batch.text.mask, dtype=torch.long)
            ids[batch.text.mask] = torch.cat([torch.tensor(x) for x in model.encoder.tokenize(case.SENTENCES)["ids"]])
            batch = replace(batch, text=model.encoder({"ids": ids}))
        return batch

    def updates(self, model, batch):
        """For each phase, its loss terms and its gradients under the authors' names."""
        head = model.head
        renames = {"vslnet": VSLNET_RENAMES, "emb": emb_names.RENAMES}.get(self.head)
        if self.head in ("cpl", "cnm"):
            renames = [*trunk.RENAMES, *head.renames]
        renames = renames or sys.modules[type(head).__module__].RENAMES
        names = {id(parameter): their_name(name, renames) for name, parameter in head.named_parameters()}
        with mock.patch("vtgbench.nn.detr.losses.saliency_pairs", return_value=case.SALIENCY_PAIRS):
            for phase in head.phases():
                loss = phase.loss(batch, case.target(self.progress))
                terms = torch.stack(list(loss.values()) if isinstance(loss, dict) else [loss])
                gradients = torch.autograd.grad(terms.sum(), phase.parameters, materialize_grads=True)
                yield terms.detach(), {names[id(p)]: g for p, g in zip(phase.parameters, gradients, strict=True)}


def psvl_labels():
    """They lack "eats" and have some words twice, so the order by count and the unknown word both matter."""
    sentences = [*case.SENTENCES[:-1], case.SENTENCES[0]]
    return [{"vid": "x", "timestamp": [0, 1], "tokens": sentence.split()} for sentence in sentences]


def tan(clips, variant, kernel, layers, **more):
    options = {"width": 8, "clips": clips, "variant": variant, "kernel": kernel, "layers": layers, "centred": False}
    return Subject("2d-tan", options | more, tan_outputs)


TRUNK = {"width": 16, "heads": 2, "dropout": 0.0, "centred": False}
SMALL = {"width": 16, "heads": 4, "dropout": 0.0}
SUBJECTS = {
    "2d-tan-16-pool": tan(16, "pool", 5, 8),
    "2d-tan-16-conv": tan(16, "conv", 5, 8),
    "2d-tan-64-pool": tan(64, "pool", 9, 4),
    "2d-tan-128-conv": tan(128, "conv", 5, 8, min_iou=0.3, max_iou=0.7),
    "cpl": Subject("cpl", TRUNK, cpl_outputs, "model_parameters", training=False),
    "cnm": Subject(
        "cnm",
        TRUNK | {"alpha": 5.5, "max_width": 0.45},
        lambda head, batch: {"box": head.propose(head.summary(head.project(batch)))[0]},
        "model_parameters",
        training=False,
    ),
    "emb": Subject("emb", SMALL, emb_outputs, "state_dict"),
    "emb-halfway": Subject("emb", SMALL, emb_outputs, "state_dict", progress=0.5),
    "emb-late": Subject("emb", SMALL, emb_outputs, "state_dict", progress=0.9),
    "moment-detr": Subject("moment-detr", SMALL | {"input_dropout": 0.0}, detr_outputs, "model"),
    "psvl": Subject("psvl", {"width": 16, "dropout": 0.0}, psvl_outputs),
    "psvl-evaluating": Subject("psvl", {"width": 16}, psvl_outputs, training=False),
    "vslnet": Subject("vslnet", SMALL, vslnet_outputs),
    "vslnet-transformer": Subject("vslnet", SMALL | {"predictor": "transformer"}, vslnet_outputs),
}
