"""One phase's optimiser. Its learning rates are device tensors, so that a replayed graph follows them."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vtgbench.api import Group, Training

SETTLED_STEP = 1e7  # Adam's own bias corrections are exactly 1 this late


def schedule(settings: Training, step: int, steps: int) -> float:
    """Return the factor on the learning rate for update number `step`, counted from 0."""
    warmup = int(settings.warmup * steps) + settings.warmup_steps
    if step < warmup:
        return (step + 1) / warmup
    if settings.schedule == "inverse-sqrt":
        return math.sqrt(max(warmup, 1) / max(step, 1))
    done = (step - warmup) / (steps - warmup)
    return {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[settings.schedule]


class Optimiser:
    """Clips the gradients and updates one phase's parameters.

    `adamw-legacy` is the Adam of older transformers and fairseq, which most of this field trained with.
    It adds eps before the bias correction, and decays after the update. PyTorch's fused kernel gives exactly
    that when its own correction is switched off and ours is folded into the learning rate.
    """

    def __init__(self, groups: Sequence[Group], settings: Training, device: torch.device) -> None:
        self.settings = settings
        self.groups = [group for group in groups if group.parameters]
        self.parameters = [p for group in self.groups for p in group.parameters]
        self.legacy = settings.optimizer == "adamw-legacy"
        self.rates = [torch.zeros((), device=device) for _ in self.groups]
        self.shrinks = [torch.ones((), device=device) for _ in self.groups]
        specs = [
            {"params": list(group.parameters), "lr": rate, "weight_decay": 0 if self.legacy else self._decay(group)}
            for group, rate in zip(self.groups, self.rates, strict=True)
        ]
        self.inner: torch.optim.Optimizer
        if settings.optimizer == "sgd":
            self.inner = torch.optim.SGD(specs, momentum=settings.betas[0], fused=True)
        else:
            self.inner = torch.optim.AdamW(
                specs,
                betas=settings.betas,
                eps=settings.eps,
                fused=True,
                capturable=settings.graph and device.type == "cuda",
            )
        # State that exists from the start is restored in place, and keeps its address under a graph.
        for p in self.parameters:
            self.inner.state[p] = self._initial_state(p)

    def _decay(self, group: Group) -> float:
        return self.settings.weight_decay if group.decay else 0.0

    def _initial_state(self, p: nn.Parameter) -> dict[str, Tensor]:
        if self.settings.optimizer == "sgd":
            return {"momentum_buffer": torch.zeros_like(p)} if self.settings.betas[0] else {}
        step = torch.full((), SETTLED_STEP if self.legacy else 0.0, device=p.device)
        return {"step": step, "exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p)}

    def set_step(self, step: int, steps: int) -> None:
        """Set the learning rates for an update. This runs on the host, outside any graph."""
        factor, (first, second) = schedule(self.settings, step, steps), self.settings.betas
        correction = math.sqrt(1 - second ** (step + 1)) / (1 - first ** (step + 1)) if self.legacy else 1
        for group, rate, shrink in zip(self.groups, self.rates, self.shrinks, strict=True):
            lr = factor * (self.settings.lr if group.lr is None else group.lr)
            rate.fill_(lr * correction)
            shrink.fill_(1 - lr * self._decay(group))

    def update(self, loss: Tensor) -> None:
        """Make one update from a loss."""
        loss.backward(inputs=self.parameters)
        if self.settings.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm, foreach=True)
        self.inner.step()
        if self.legacy:
            with torch.no_grad():
                for group, shrink in zip(self.groups, self.shrinks, strict=True):
                    if self._decay(group) and (used := [p for p in group.parameters if p.grad is not None]):
                        torch._foreach_mul_(used, shrink)  # type: ignore[arg-type]
        self.inner.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        """Return each parameter's optimiser state."""
        return [self.inner.state[p] for p in self.parameters]

    def restore(self, saved: Sequence[dict[str, Tensor]]) -> None:
        """Copy a saved `state` into the live tensors."""
        for live, stored in zip(self.state(), saved, strict=True):
            for name, tensor in live.items():
                tensor.copy_(stored[name])
