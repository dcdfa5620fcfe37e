"""Replays the training step as a CUDA graph, one for each shape of batch."""

import copy
import logging
from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vtgbench.api import UserError
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.train.step import Step, target_of

log = logging.getLogger(__name__)

WARMUP_STEPS = 2
MAX_GRAPHS = 32
TOLERANCE = 0.05  # of a step's change; a GPU adds in no fixed order, and Adam magnifies that for tiny gradients


class Cuda:
    """All that replay asks of the GPU."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # shared, since no tensor of a step outlives it
        self.generator = torch.cuda.default_generators[torch.cuda.current_device()]

    def call(self, work: Callable[[], None]) -> None:
        """Run the work on the capturing stream, so that libraries set up their workspaces for it beforehand."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            work()
        torch.cuda.current_stream().wait_stream(self.stream)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record the work as a graph, and return the function that replays it."""
        graph, usual, random_state = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), self.generator.clone_state()
        try:
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                work()
        except RuntimeError:  # which leaves both of these as they were in the capture
            torch.cuda.set_stream(usual)
            self.generator.graphsafe_set_state(random_state)
            raise
        return graph.replay


class CUDAGraphStep:
    """Calls `step` directly for a shape's first batches, which are real updates, and replays it thereafter.

    The first graph must repeat what a direct call does from the same state. If it does not, or if a capture fails,
    training goes on with direct calls.
    """

    def __init__(self, step: Step) -> None:
        self.step, self.gpu, self.usable = step, Cuda(), True
        self.seen: Counter[tuple] = Counter()
        self.graphs: dict[tuple, tuple[Callable[[], None], Tensors]] = {}

    def __call__(self, tensors: Tensors) -> None:
        shapes = tuple(tensor.shape for tensor in tensors.values())
        self.seen[shapes] += 1
        if self.usable and shapes not in self.graphs and self.seen[shapes] > WARMUP_STEPS:
            self._add(shapes, {name: tensor.clone() for name, tensor in tensors.items()})
        if shapes not in self.graphs:
            self.gpu.call(lambda: self.step(tensors))
            return
        replay, buffers = self.graphs[shapes]
        for name, buffer in buffers.items():
            buffer.copy_(tensors[name])
        replay()

    def _add(self, shapes: tuple, buffers: Tensors) -> None:
        try:
            replay = self.gpu.capture(lambda: self.step(buffers))
        except RuntimeError as error:
            self.step.model.zero_grad()
            self._give_up(str(error).splitlines()[0])
            return
        if self.graphs or self._repeats(replay, lambda: self.gpu.call(lambda: self.step(buffers))):
            self.graphs[shapes] = replay, buffers
            self.usable = len(self.graphs) < MAX_GRAPHS
        else:
            self._give_up("a replayed step differs from a direct one")

    def _give_up(self, reason: str) -> None:
        log.warning("  Training goes on without further CUDA graphs: %s", reason)
        self.usable = False

    def _repeats(self, replay: Callable[[], None], direct: Callable[[], None]) -> bool:
        """Return whether both make the same change. It tries them, and leaves the state as it was."""
        groups, random_state = self.step.state(), self.gpu.generator.get_state()
        before = [[tensor.to("cpu", copy=True) for tensor in group] for group in groups]

        def changes(work: Callable[[], None]) -> list[Tensor]:
            work()
            self.gpu.generator.set_state(random_state)
            return [_undo(group, saved) for group, saved in zip(groups, before, strict=True)]

        pairs = zip(changes(direct), changes(replay), strict=True)
        return all((found - wanted).norm() <= TOLERANCE * wanted.norm() for wanted, found in pairs)


def _undo(tensors: Sequence[Tensor], saved: Sequence[Tensor]) -> Tensor:
    """Restore the tensors, and return by how much they had changed."""
    moved = [torch.zeros(0)]
    for tensor, old in zip(tensors, saved, strict=True):
        moved.append((tensor.cpu().float() - old.float()).flatten())
        tensor.copy_(old)
    return torch.cat(moved)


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
            f"values of tensors: {str(error).splitlines()[0]}. Remove that read, or use train.graph=false."
        ) from error
