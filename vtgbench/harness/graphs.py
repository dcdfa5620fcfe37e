"""Replays the training step as a CUDA graph, one for each shape of batch."""

import copy
from collections import Counter
from collections.abc import Callable

import torch

from vtgbench.api import UserError
from vtgbench.harness.model import Model, Tensors
from vtgbench.harness.step import target_of

WARMUP_STEPS = 2
MAX_GRAPHS = 32


class Replay:
    """Calls `step` directly for a shape's first batches, which are real updates, and replays it thereafter."""

    def __init__(self, step: Callable[[Tensors], None]) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # shared, since no tensor of a step outlives it
        self.seen: Counter[tuple] = Counter()
        self.graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, Tensors]] = {}

    def __call__(self, tensors: Tensors) -> None:
        shapes = tuple(tensor.shape for tensor in tensors.values())
        self.seen[shapes] += 1
        if shapes not in self.graphs:
            if self.seen[shapes] <= WARMUP_STEPS or len(self.graphs) == MAX_GRAPHS:
                self._eager(tensors)
                return
            self.graphs[shapes] = self._capture(tensors)
        graph, buffers = self.graphs[shapes]
        for name, buffer in buffers.items():
            buffer.copy_(tensors[name])
        graph.replay()

    def _eager(self, tensors: Tensors) -> None:
        """On the capturing stream, so that libraries set up their workspaces for it beforehand."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.step(tensors)
        torch.cuda.current_stream().wait_stream(self.stream)

    def _capture(self, tensors: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors]:
        graph, buffers = torch.cuda.CUDAGraph(), {name: tensor.clone() for name, tensor in tensors.items()}
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            self.step(buffers)
        return graph, buffers


def check_no_host_reads(model: Model, tensors: Tensors) -> None:
    """Run each phase on the `meta` device, where reading a value or a data-dependent shape fails."""
    shapes_only = {
        id(p): torch.nn.Parameter(torch.empty_like(p, device="meta"), p.requires_grad) for p in model.parameters()
    }
    ghost = copy.deepcopy(model, shapes_only).to("meta").train()
    tensors = {name: tensor.to("meta") for name, tensor in tensors.items()}
    clock = torch.zeros((), device="meta")
    try:
        for phase in ghost.head.phases():
            loss = phase.loss(ghost.batch(tensors), target_of(tensors, clock, clock))
            torch.stack(list(loss.values()) if isinstance(loss, dict) else [loss]).sum().backward()
    except (RuntimeError, TypeError) as error:
        raise UserError(
            f"{type(model.head).__name__} and its text encoder declare graph_safe, but their step needs the "
            f"values of tensors: {str(error).splitlines()[0]}. Mend that, or use train.graph=false."
        ) from error
