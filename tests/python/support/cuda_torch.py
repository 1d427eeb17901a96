"""Enough of `torch.cuda`, over the emulator, to run braze's PyTorch path and `braze.gpu_check`.

PyTorch still computes on the host. A `CardTensor` has a mirror in the emulator's memory, which is
read and written in the order of the current stream, so a missing dependence shows as a wrong value.
Run as a program, this is `python -m braze.gpu_check` on such a card.
"""

import contextlib
import runpy
import time
import weakref
from ctypes import c_void_p
from types import SimpleNamespace

import cuda_emulator as emulator
import pytest
import torch
from torch.utils.dlpack import to_dlpack

PROPERTIES = SimpleNamespace(name="Emulated card", major=9, minor=0, L2_cache_size=2**17)


class Stream:
    def __init__(self, handle=None):
        self.cuda_stream = emulator.new_stream() if handle is None else handle


_streams = [Stream(0)]


def _current():
    return _streams[-1].cuda_stream


@contextlib.contextmanager
def _use_stream(stream):
    _streams.append(stream)
    try:
        yield
    finally:
        _streams.pop()


class Event:
    def __init__(self, enable_timing=False):
        assert enable_timing

    def record(self):
        emulator.call("cuStreamSynchronize", c_void_p(_current()))
        self._seconds = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return (end._seconds - self._seconds) * 1e3


class CardTensor(torch.Tensor):
    """A tensor on the card. Its views stay there; any other result is an ordinary tensor."""

    is_cuda = True

    @staticmethod
    def of(tensor):
        host = tensor.detach().clone()
        storage = host.untyped_storage()
        result = host.as_subclass(CardTensor)
        result.mirror = emulator.Mirror(storage.data_ptr(), storage.nbytes(), _current())
        weakref.finalize(storage, result.mirror.free, _current())
        return result.requires_grad_(tensor.requires_grad)

    def cuda(self):
        return self

    def get_device(self):
        return 0

    def capsule(self):
        return self.mirror.redirect(to_dlpack(self))

    def __dlpack__(self, *, stream, max_version):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        assert stream != 0, "PyTorch wants 1 for the default stream"
        emulator.order(later=stream, earlier=_current())
        return self.capsule()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        operands = [
            x
            for arg in args
            for x in (arg if isinstance(arg, list | tuple) else [arg])
            if isinstance(x, cls)
        ]
        with torch._C.DisableTorchFunctionSubclass():
            if function.__name__ not in ("__get__", "detach", "requires_grad_"):
                for x in operands:
                    x.mirror.download(_current())
            result = function(*args, **(kwargs or {}))
            if function is torch.Tensor.copy_ and isinstance(result, cls):
                result.mirror.upload(_current())
            for x in operands:
                if type(result) is torch.Tensor and result.untyped_storage() is x.untyped_storage():
                    result = result.as_subclass(cls)
                    result.mirror = x.mirror
        return result


def _from_dlpack(array):
    return torch.from_numpy(emulator.read(array, _current() or 1))


def install(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "cuda", CardTensor.of, raising=False)
    monkeypatch.setattr(torch, "from_dlpack", _from_dlpack)
    monkeypatch.setattr(torch.utils.dlpack, "to_dlpack", CardTensor.capsule)
    # Inductor would generate code for the host, slowly.
    monkeypatch.setattr(torch, "compile", lambda function, *, fullgraph, backend: function)
    for name, double in {
        "Event": Event,
        "Stream": Stream,
        "_sleep": lambda cycles: None,
        "current_device": lambda: 0,
        "current_stream": lambda device=None: _streams[-1],
        "get_device_properties": lambda device: PROPERTIES,
        "is_available": lambda: True,
        "stream": _use_stream,
        "synchronize": lambda: emulator.call("cuCtxSynchronize"),
    }.items():
        monkeypatch.setattr(torch.cuda, name, double)


if __name__ == "__main__":
    import torch._dynamo  # First, because it reads torch.cuda as it is imported.

    install(pytest.MonkeyPatch())
    runpy.run_module("braze.gpu_check", run_name="__main__")
