"""The torch.compile backend on the emulated card, with stand-ins for PyTorch's CUDA tensors."""

from ctypes import c_void_p

import torch
from cuda_emulator import Mirror, call, counts, new_stream
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from braze._torch import region
from braze._torch.options import Options
from braze._torch.program import compile_graph


class OnCard:
    """As much of a tensor as a region touches."""

    def __init__(self, host, stream):
        self.host, self.size, self.stride = host, host.size, host.stride
        self.mirror = Mirror(host.data_ptr(), host.untyped_storage().nbytes(), stream)

    def data_ptr(self):
        return self.mirror.address


def test_a_region_runs_on_the_current_stream_with_no_copy(emulated_card, monkeypatch):
    def function(x, weight):
        return [torch.ops.aten._softmax(torch.mm(x, weight) * 0.5, 1, False)]

    def allocate(sizes, strides, dtype):
        return OnCard(torch.empty_strided(sizes, strides, dtype=dtype), stream)

    stream = new_stream()
    with FakeTensorMode():
        examples = (
            torch.empty(5, 8, device="cuda:0"),
            torch.empty_strided((8, 12), (1, 8), device="cuda:0"),
        )
        graph = make_fx(function)(*examples)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda card: stream, raising=False)
    monkeypatch.setattr(region, "_allocator", lambda device: allocate)
    program = compile_graph(graph, examples, Options(strict=True))

    hosts = torch.randn(5, 8), torch.randn(12, 8).t()
    inputs = [OnCard(x, stream) for x in hosts]
    program(list(inputs))
    before = counts()
    (y,) = program(list(inputs))
    after = counts()
    assert (after.launches - before.launches, after.products - before.products) == (1, 1)
    assert after.synchronizations == before.synchronizations
    assert after.bytes_uploaded - before.bytes_uploaded == y.host.nbytes  # The stand-in's own.
    y.mirror.download(stream)
    call("cuStreamSynchronize", c_void_p(stream))
    assert_close(y.host, function(*hosts)[0])
