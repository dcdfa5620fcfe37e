"""The device that a run uses, and the state of the process that makes it repeatable."""

import ctypes
import os
import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import psutil
import torch

from vtgbench.api import UserError

MEMORY_SHARE = 0.4
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Runtime:
    """A device, and how much of its memory data may take."""

    device: torch.device
    memory_gb: float | None = None

    @classmethod
    def choose(cls, name: str, memory_gb: float | None = None) -> "Runtime":
        """Return the runtime for the setting `device`."""
        known = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        # Under torchrun each process of a node gets a GPU of its own, as long as they last.
        own = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % max(1, len(known) - 1)}"
        wanted = {"auto": own if len(known) > 1 else "cpu", "cuda": own}.get(name, name)
        if wanted not in known:
            raise UserError(f"device={name} is not available here. Use auto, {', '.join(known)}.")
        return cls(torch.device(wanted), memory_gb)

    @property
    def on_gpu(self) -> bool:
        """Whether the device is a GPU."""
        return self.device.type != "cpu"

    def activate(self) -> None:
        """Set this process up to compute on the device, quickly and repeatably."""
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        elif platform.libc_ver()[0] == "glibc":
            # By default glibc hands large activations back to the kernel, and faults them in again each step.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(M_MMAP_THRESHOLD, 2**30)
            mallopt(M_TRIM_THRESHOLD, 2**30)
        torch.set_float32_matmul_precision("medium" if not self.on_gpu and _onednn_is_exact() else "highest")
        # Without it, the backward pass of indexing adds in an order that depends on the threads' timing.
        torch.set_deterministic_debug_mode("default" if self.on_gpu else "warn")
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]

    def fits(self, size: int) -> bool:
        """Return whether so many bytes of data may stay on the device."""
        if self.memory_gb is not None:
            return size <= self.memory_gb * 2**30
        free = torch.cuda.mem_get_info(self.device)[0] if self.on_gpu else psutil.virtual_memory().available
        return size <= MEMORY_SHARE * free

    def autocast(self, precision: str) -> torch.autocast:
        """Return the context for `train.precision`."""
        # A captured graph would replay stale copies of the weights from autocast's cache.
        return torch.autocast(self.device.type, torch.bfloat16, precision == "bf16", cache_enabled=False)

    def describe(self) -> str:
        """Return the device's name, for the record."""
        if self.on_gpu:
            return torch.cuda.get_device_name(self.device)
        return f"cpu ({platform.machine()}, {torch.get_num_threads()} threads)"


@cache
def _onednn_is_exact() -> bool:
    """On AMD's processors oneDNN multiplies matrices twice as fast as MKL, which PyTorch takes by default.

    Allowing "medium" precision is the one public switch to it. oneDNN then rounds only on a processor with matrix
    tiles, and a trial product tells whether this is one.
    """
    values = torch.linspace(1, 2, 256 * 256).view(256, 256)
    torch.set_float32_matmul_precision("medium")
    return (values @ torch.eye(256)).equal(values)


@contextmanager
def restoring_torch() -> Iterator[None]:
    """Undo what `Runtime.activate` changes in PyTorch when the block ends, for the sake of a Python caller."""
    precision, mode = torch.get_float32_matmul_precision(), torch.get_deterministic_debug_mode()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)
        torch.set_deterministic_debug_mode(mode)


@contextmanager
def seeded(*keys: int) -> Iterator[np.random.Generator]:
    """Seed the global generators from `keys` for this block, and yield a fresh generator besides.

    Each epoch runs this way, so a checkpoint needs no random state.
    """
    before = random.getstate(), np.random.get_state(), torch.get_rng_state()
    rng = np.random.default_rng([len(keys), *keys])
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    try:
        yield rng
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        torch.set_rng_state(before[2])
