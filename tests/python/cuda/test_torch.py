"""The torch.compile backend on the emulated card, with stand-ins for PyTorch's CUDA tensors."""

import contextlib
from ctypes import c_void_p

import pytest
import torch
from cuda_emulator import Mirror, call, counts, new_stream
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import braze
from braze._torch import region
from braze._torch.options import Options
from braze._torch.program import compile_graph

aten = torch.ops.aten


class OnCard:
    """As much of a tensor as a region touches."""

    device = torch.device("cuda:0")
    __torch_dispatch__ = torch.Tensor.__torch_dispatch__

    def __init__(self, host, stream):
        self.host = host
        self.mirror = Mirror(host.data_ptr(), host.untyped_storage().nbytes(), stream)

    def __getattr__(self, name):
        return getattr(self.host, name)

    def data_ptr(self):
        return self.mirror.address


@pytest.fixture
def stream(emulated_card, monkeypatch):
    """PyTorch's current stream, on a card that is not capturing."""

    def allocate(sizes, strides, dtype):
        return OnCard(torch.empty_strided(sizes, strides, dtype=dtype), stream)

    stream = new_stream()
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda card: stream, raising=False)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(region, "_allocator", lambda device: allocate)
    return stream


def compile_for_card(function, hosts, **options):
    with FakeTensorMode():
        examples = [
            torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda:0") for x in hosts
        ]
        graph = make_fx(function)(*examples)
    return compile_graph(graph, examples, Options(strict=True, **options))


def fetch(tensor, stream):
    tensor.mirror.download(stream)
    call("cuStreamSynchronize", c_void_p(stream))
    return tensor.host


def test_a_region_runs_on_the_current_stream_with_no_copy(stream):
    def function(x, weight):
        return [aten._softmax(torch.mm(x, weight) * 0.5, 1, False)]

    hosts = torch.randn(5, 8), torch.randn(12, 8).t()
    program = compile_for_card(function, hosts)
    inputs = [OnCard(x, stream) for x in hosts]
    program(list(inputs))
    before = counts()
    (y,) = program(list(inputs))
    after = counts()
    assert (after.launches - before.launches, after.products - before.products) == (1, 1)
    assert after.synchronizations == before.synchronizations
    assert after.bytes_uploaded - before.bytes_uploaded == y.host.nbytes  # The stand-in's own.
    assert_close(fetch(y, stream), function(*hosts)[0])


def test_a_nan_has_a_sign(stream):
    x = torch.tensor([torch.nan, -torch.nan, -0.0, 1.0])
    (y,) = compile_for_card(lambda x: [aten.signbit(x)], [x])([OnCard(x, stream)])
    assert fetch(y, stream).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("operator", "bad", "message"),
    [
        (aten.embedding, 3, "index 3 is out of range"),
        (aten.embedding, -1, "index -1 is out of range"),
        (aten.floor_divide, 0, "by zero"),
    ],
    ids=["index", "negative index", "divisor"],
)
def test_a_fault_raises_from_the_call_that_met_it(operator, bad, message, stream):
    table, good = torch.arange(6).view(3, 2), torch.tensor([2, 1])
    program = compile_for_card(lambda *x: [operator(*x)], (table, good))
    with pytest.raises(region.FaultError, match=message):
        program([OnCard(x, stream) for x in (table, torch.tensor([1, bad]))])
    (y,) = program([OnCard(x, stream) for x in (table, good)])
    assert_close(fetch(y, stream), operator(table, good))


@pytest.mark.parametrize("is_capturing", [False, True], ids=["by option", "in a capture"])
def test_a_region_that_could_fault_need_not_wait(is_capturing, stream, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_capturing)
    hosts = torch.randn(3, 2), torch.tensor([2, 1])
    program = compile_for_card(lambda *x: [aten.embedding(*x)], hosts, wait_for_faults=is_capturing)
    inputs = [OnCard(x, stream) for x in hosts]
    program(list(inputs))
    before = counts().synchronizations
    (y,) = program(list(inputs))
    assert counts().synchronizations == before
    assert_close(fetch(y, stream), aten.embedding(*hosts))


@pytest.fixture
def matmul_settings():
    settings = torch.backends.cuda.matmul
    before = settings.fp32_precision
    yield settings
    settings.fp32_precision = before


@pytest.mark.parametrize(("precision", "expected"), [("ieee", 1 + 2**-15), ("tf32", 1)])
def test_follows_fp32_precision(precision, expected, stream, matmul_settings):
    matmul_settings.fp32_precision = precision
    hosts = torch.full((256, 256), 1 + 2**-15), torch.eye(256)
    program = compile_for_card(lambda a, b: [aten.relu(torch.mm(a, b))], hosts)
    (y,) = program([OnCard(x, stream) for x in hosts])
    assert (fetch(y, stream) == expected).all()


def test_leaves_racing_updates_to_pytorch_if_algorithms_must_be_deterministic(stream):
    hosts = torch.zeros(3), torch.tensor([1, 1]), torch.ones(2)

    def function(x, ids, updates):
        return [aten.scatter_add(x, 0, ids, updates)]

    compile_for_card(function, hosts)
    torch.use_deterministic_algorithms(True)
    try:
        compile_for_card(lambda x, ids, _: [aten.index_select(x, 0, ids)], hosts)
        with pytest.raises(braze.Error, match="must be deterministic"):
            compile_for_card(function, hosts)
    finally:
        torch.use_deterministic_algorithms(False)


def test_leaves_an_old_card_to_pytorch(stream, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
    with pytest.raises(braze.Error, match="the card is older than sm_75"):
        compile_for_card(lambda x: [aten.relu(x)], [torch.ones(3)])
