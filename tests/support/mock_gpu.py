"""A pytest plugin that gives a machine without a GPU a pretend one: `pytest -p mock_gpu tests/test_gpu.py`.

Its tensors compute on the CPU but keep a GPU's rules: they mix with no tensor of the host, and NumPy cannot read them.
Its graphs are tapes of operations on fixed memory, so whatever Python decided in the capture stays decided. It says
nothing of CUDA's own kernels, streams or speed. A device cannot be unregistered, so it needs a process of its own.
"""

import pytest
import torch
from torch._decomp.decompositions import gru_impl, lstm_impl
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train import graphs

aten = torch.ops.aten
CPU = torch.device("cpu")
TRANSFERS = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # whose indices may be on the host
READS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2, aten.bincount}


class Module:
    """What PyTorch looks for in `torch.mock`."""

    is_available = is_initialized = staticmethod(lambda: True)
    _is_in_bad_fork = manual_seed_all = staticmethod(lambda *_: False)
    current_device, device_count = staticmethod(lambda: 0), staticmethod(lambda: 1)
    get_amp_supported_dtype = staticmethod(lambda: [torch.bfloat16])


_setup_privateuseone_for_python_backend("mock", Module())
DEVICE = torch.device("mock:0")


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        self.stored = values
        return self

    def __repr__(self):
        return f"OnDevice({self.stored})"

    def __reduce_ex__(self, protocol):
        return self.stored.__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})


def mapped(function, tree):
    if isinstance(tree, list | tuple):
        return type(tree)(mapped(function, branch) for branch in tree)
    if isinstance(tree, dict):
        return {key: mapped(function, branch) for key, branch in tree.items()}
    return function(tree) if isinstance(tree, torch.Tensor) else tree


def tensors(tree):
    found = []
    mapped(found.append, tree)
    return found


def dispatch(op, args, kwargs):
    given, kind, wanted = tensors((args, kwargs)), op.overloadpacket, kwargs.get("device")
    there = any(isinstance(tensor, OnDevice) for tensor in given)
    goes_there = there if wanted is None else wanted.type == DEVICE.type
    if not (there or goes_there):
        return op(*args, **kwargs)
    checked = tensors((args[0], args[2:])) if kind in INDEXING else given
    if there and kind not in TRANSFERS and any(x.is_cpu and x.ndim for x in checked):
        raise RuntimeError(f"{op} got tensors of both the host and the device")
    if Tape.recording and (
        kind in READS
        or any(x.is_cpu and (x.ndim or kind in TRANSFERS) for x in given)
        or (kind in TRANSFERS and not goes_there)
        or (kind in INDEXING and any(x.dtype == torch.bool for x in tensors(args[1])))
    ):
        raise RuntimeError(f"{op} passes values between the host and the device while a graph is captured")
    here, named = mapped(lambda x: x.stored if isinstance(x, OnDevice) else x, (args, kwargs))
    named |= {"device": CPU} if wanted and goes_there else {}
    result = Tape.recording.run(op, here, named) if Tape.recording else op(*here, **named)
    if kind is aten.copy_:
        return args[0]
    if not goes_there or result is None:
        return result
    if torch.Tag.inplace_view in op.tags:
        with torch._C._DisableTorchDispatch():
            return return_and_correct_aliasing(op, args, kwargs, args[0])
    return return_and_correct_aliasing(op, args, kwargs, mapped(OnDevice, result))


class Tape:
    """In place of `graphs.Cuda`. Like a real capture, recording changes no tensor that existed before."""

    recording, generator = None, torch.default_generator

    def call(self, work):
        work()

    def capture(self, work):
        steps, random_state = [], self.generator.get_state()
        self.steps, self.overwritten, Tape.recording = steps, [], self
        try:
            work()
        finally:
            Tape.recording = None
            self.generator.set_state(random_state)
            for tensor, old in reversed(self.overwritten):
                tensor.copy_(old)

        @torch.no_grad()
        def replay():
            for op, args, kwargs, outputs in steps:
                for output, new in zip(outputs, tensors(op(*args, **kwargs)), strict=False):
                    output.copy_(new)

        return replay

    def run(self, op, args, kwargs):
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        for argument, value in zip(op._schema.arguments, args, strict=False):
            # Batch norm does not declare that it writes to its statistics.
            if (argument.alias_info and argument.alias_info.is_write) or argument.name.startswith("running_"):
                self.overwritten += [(x.detach(), x.clone()) for x in tensors(value)]
        result = op(*args, **kwargs)
        outputs = [] if op._schema.is_mutable else tensors(result)
        self.steps.append((op, *mapped(torch.Tensor.detach, (args, kwargs, outputs))))
        return result


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    choose = Runtime.choose
    mock = lambda name, *more: choose(name, *more) if name == "cpu" else Runtime(DEVICE, *more)  # noqa: E731
    monkeypatch.setattr(Runtime, "choose", mock)
    monkeypatch.setattr(graphs, "Cuda", Tape)
    monkeypatch.setattr(torch, "inference_mode", torch.no_grad)  # which hands `dispatch` no compound operations
    for name, answer in {"set_device": None, "mem_get_info": (2**33, 2**33), "get_device_name": "mock"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    for name, plain in {"lstm": lstm_impl, "gru": gru_impl}.items():  # their fused cells exist only for CUDA
        fused = getattr(torch._VF, name)
        either = lambda x, *more, fused=fused, plain=plain: (plain if x.device == DEVICE else fused)(x, *more)  # noqa: E731
        monkeypatch.setattr(torch._VF, name, either, raising=False)
    torch._C._set_only_lift_cpu_tensors(True)  # or `torch.tensor` would bypass `Factories`
    with Factories(), torch.autograd.set_multithreading_enabled(False):
        yield
