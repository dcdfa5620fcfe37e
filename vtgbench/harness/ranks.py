"""The processes that torchrun starts for one pre-training. Alone, a process is the first of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import torch
from torch import distributed

from vtgbench.harness.runtime import Runtime

PATIENCE = timedelta(days=30)  # one may wait for another to extract its videos; torchrun stops all if one dies


def rank() -> int:
    """Return this process's number."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    """Return the number of processes."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def total(values: np.ndarray) -> np.ndarray:
    """Return the sum over all processes, once all have arrived."""
    if not distributed.is_initialized():
        return values
    tensor = torch.tensor(values)
    distributed.all_reduce(tensor)
    return tensor.numpy()


def wait_for_all() -> None:
    """Block until every process has come here."""
    total(np.zeros(1))


@contextmanager
def joined(runtime: Runtime) -> Iterator[None]:
    """Join torchrun's other processes for this block, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    runtime.activate()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if runtime.on_gpu else "gloo", timeout=PATIENCE)
    yield
    distributed.destroy_process_group()
