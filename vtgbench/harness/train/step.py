"""The training step: every phase's forward pass, loss and update, with nothing read back to the host."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vtgbench.api import Group, Phase, Target, Training, UserError
from vtgbench.harness import ranks
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.optimiser import Optimiser


class PhaseLoss(nn.Module):
    """One phase's loss. It is a module because DDP averages the gradients of what passes through `forward`."""

    def __init__(self, model: Model, phase: Phase) -> None:
        super().__init__()
        self.model, self.phase = model, phase

    def forward(self, tensors: Tensors, target: Target, autocast: torch.autocast) -> dict[str, Tensor]:
        """Return the loss's terms by name, in float32."""
        with autocast:
            loss = self.phase.loss(self.model.batch(tensors), target)
        terms = loss if isinstance(loss, dict) else {"loss": loss}
        return {f"{self.phase.name} {name}".strip(): term.float().reshape(()) for name, term in terms.items()}


class Step:
    """Updates a model on one batch, once for each of its head's phases."""

    def __init__(self, model: Model, settings: Training, runtime: Runtime) -> None:
        self.model, self.settings, self.runtime = model, settings, runtime
        self.phases = model.head.phases()
        self.optimisers = [Optimiser(self._groups(phase), settings, runtime.device) for phase in self.phases]
        self.losses: list[nn.Module] = [PhaseLoss(model, phase) for phase in self.phases]
        if ranks.world_size() > 1:
            if len(self.phases) > 1:
                raise UserError("A model with several updates for each batch cannot be shared among processes.")
            self.losses = [
                DistributedDataParallel(self.losses[0], broadcast_buffers=False, find_unused_parameters=True)
            ]
        self.epoch = torch.zeros((), device=runtime.device)
        self.progress = torch.zeros((), device=runtime.device)
        self.sums: dict[str, Tensor] = {}  # of each loss term over the epoch

    def _groups(self, phase: Phase) -> list[Group]:
        chosen = {id(p) for p in phase.parameters}
        groups = self.model.head.parameter_groups()
        if self.model.encoder is not None and phase.trains_text:
            chosen |= {id(p) for p in self.model.encoder.parameters()}
            groups += self.model.encoder.parameter_groups()
        return [
            replace(group, parameters=[p for p in group.parameters if p.requires_grad and id(p) in chosen])
            for group in groups
        ]

    def state(self) -> list[list[Tensor]]:
        """Return all that a step changes: the weights, the optimisers' state by kind, and the sums of the losses."""
        weights = [tensor.detach() for tensor in (*self.model.parameters(), *self.model.buffers())]
        stored = [item for optimiser in self.optimisers for state in optimiser.state() for item in state.items()]
        by_kind = [[tensor for name, tensor in stored if name == kind] for kind in dict(stored)]
        return [weights, *by_kind, list(self.sums.values())]

    def begin_epoch(self, epoch: int) -> None:
        """Tell the losses the epoch, and start their sums anew."""
        self.model.train()
        self.epoch.fill_(epoch)
        self.progress.fill_(epoch / self.settings.epochs)
        for total in self.sums.values():
            total.zero_()

    def __call__(self, tensors: Tensors) -> None:
        target = target_of(tensors, self.epoch, self.progress)
        for loss, optimiser in zip(self.losses, self.optimisers, strict=True):
            terms = loss(tensors, target, self.runtime.autocast(self.settings.precision))
            optimiser.update(torch.stack(list(terms.values())).sum())
            for name, term in terms.items():
                if name not in self.sums:
                    self.sums[name] = torch.zeros_like(term)
                self.sums[name].add_(term.detach())


def target_of(tensors: Tensors, epoch: Tensor, progress: Tensor) -> Target:
    """Return a batch's labels as a loss gets them."""
    return Target(epoch, progress, tensors.get("windows"), tensors.get("windows_mask"), tensors.get("saliency"))
