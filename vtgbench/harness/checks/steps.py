"""Checks of a training step: its losses, its gradients, and whether a CUDA graph could replay it."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vtgbench.api import Phase, UserError
from vtgbench.errors import some
from vtgbench.harness.checks.findings import Fault, Skip
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.train.graphs import check_no_host_reads
from vtgbench.harness.train.step import target_of
from vtgbench.registry.faults import explain

REPLAY = "A CUDA graph would repeat the first value for ever"
MEND = "or set graph_safe = False."


def loss_of(model: Model, phase: Phase, tensors: Tensors, epoch: int = 0, progress: float = 0.0) -> Tensor:
    """Return a phase's total loss on a batch."""
    target = target_of(tensors, torch.tensor(float(epoch)), torch.tensor(progress))
    loss = phase.loss(model.batch(tensors), target)
    terms = loss if isinstance(loss, dict) else {"": loss}
    for name, term in terms.items():
        what = " ".join(filter(None, ["The loss", phase.name, name and f"'{name}'"]))
        if not isinstance(term, Tensor) or term.numel() != 1:
            found = f"has the shape {list(term.shape)}" if isinstance(term, Tensor) else f"is a {type(term).__name__}"
            raise Fault(f"{what} {found}. It should be a tensor of one number, such as the mean over the batch.")
        if not term.isfinite():
            raise Fault(f"{what} is {term.item()} on a padded batch. Look for log(0), 0/0, or 0 times a masked -inf.")
    return torch.stack([term.float().reshape(()) for term in terms.values()]).sum()


def check_loss(model: Model, tensors: Tensors) -> None:
    """Check that every term of the loss is one finite number with a gradient."""
    model.train()
    for phase in model.head.phases():
        if not loss_of(model, phase, tensors).requires_grad:
            raise Fault("The loss has no gradient. Look for .detach(), .item(), argmax or no_grad on the way to it.")


def check_gradients(states: Sequence[tuple[Model, int, float]], tensors: Tensors) -> None:
    """Check that every parameter gets a gradient in one of the `states`: a model with its epoch and progress."""
    reached: set[str] = set()
    for model, epoch, progress in states:
        model.train()
        names = {id(p): name for name, p in model.named_parameters() if p.requires_grad}
        groups = model.head.parameter_groups() + ([] if model.encoder is None else model.encoder.parameter_groups())
        grouped = {id(p) for group in groups for p in group.parameters}
        if left_out := [name for key, name in names.items() if key not in grouped]:
            raise Fault(f"parameter_groups() leaves out {some(left_out)}, which no optimiser will update.")
        for phase in model.head.phases():
            loss = loss_of(model, phase, tensors, epoch, progress)
            if strays := [str(list(leaf.shape)) for leaf in _leaves(loss) if id(leaf) not in names]:
                raise Fault(
                    f"The loss uses parameters that are neither trained nor saved, of shapes {some(strays)}. "
                    "Keep layers in nn.ModuleList or nn.ModuleDict, and make none inside a forward pass."
                )
            text = model.encoder.parameters() if model.encoder is not None and phase.trains_text else ()
            updated = [p for p in (*phase.parameters, *text) if p.requires_grad]
            for p, gradient in zip(updated, torch.autograd.grad(loss, updated, allow_unused=True), strict=True):
                if gradient is not None and not gradient.isfinite().all():
                    raise Fault(f"The gradient of {names[id(p)]} is not finite. Look for sqrt(0), or a masked -inf.")
                # A softmax cancels the bias before it, which is no fault.
                if gradient is not None and (p.squeeze().ndim < 2 or gradient.any()):
                    reached.add(names[id(p)])
    if idle := [name for name in names.values() if name not in reached]:
        raise Fault(f"No gradient reaches {some(idle)}. Use them in a loss, remove them, or set requires_grad=False.")


def _leaves(loss: Tensor) -> Iterator[Tensor]:
    pending: list[Any] = [loss.grad_fn]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += (following for following, _ in node.next_functions)
            if isinstance(leaf := getattr(node, "variable", None), nn.Parameter):
                yield leaf


def check_graph_safe(model: Model, tensors: Tensors) -> None:
    """Check a model that declares `graph_safe` for host reads and for state on the Python side."""
    if not model.graph_safe:
        raise Skip("not declared")
    try:
        check_no_host_reads(model, tensors)
    except UserError as error:
        raise Fault(
            f"The step reads a tensor's value on the host, or makes a shape from one: "
            f"{explain(error.__cause__ or error)}. Remove that, {MEND}"
        ) from None
    model.train()
    weights, outcomes = model.weights(), []
    for _ in range(2):
        model.restore(weights)
        torch.manual_seed(0)
        numbers, draws = _numbers(model), _host_generators()
        outcomes.append([loss_of(model, phase, tensors).item() for phase in model.head.phases()])
        if _host_generators() != draws:
            raise Fault(f"The step draws from Python's or NumPy's generator. {REPLAY}. Draw with torch, {MEND}")
        if changed := [name for name, value in _numbers(model).items() if numbers.get(name, value) != value]:
            raise Fault(f"The step changes the Python value {some(changed)}. {REPLAY}. Keep it in a buffer, {MEND}")
    if outcomes[0] != outcomes[1]:
        raise Fault(f"The loss depends on state outside parameters and buffers. {REPLAY}. Move it there, {MEND}")


def _numbers(model: Model) -> dict[str, float]:
    return {
        f"{prefix}.{name}": value
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float) and value == value
    }


def _host_generators() -> tuple[Any, ...]:
    _, keys, place, *_ = np.random.get_state()
    return random.getstate(), bytes(np.asarray(keys)), place
