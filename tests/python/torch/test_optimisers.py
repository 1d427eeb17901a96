"""A compiled optimiser step is one region, which updates parameters and state in place."""

import copy
from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

from braze import _native
from braze._torch import backend

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    """What the backend returned for each graph."""
    torch.compiler.reset()
    torch.manual_seed(0)
    found, compile_graph = [], backend.compile_graph

    def recording(*args, **kwargs):
        found.append(compile_graph(*args, **kwargs))
        return found[-1]

    monkeypatch.setattr(backend, "compile_graph", recording)
    return found


def strictly(function):
    return torch.compile(function, backend="braze", options={"strict": True})


def parameters():
    return [nn.Parameter(torch.randn(shape)) for shape in ((5, 7), (9,))]


def give_gradients(eager, ours):
    for a, b in zip(eager, ours, strict=True):
        a.grad = torch.randn_like(a)
        b.grad = a.grad.clone()


DECAYS = {"weight_decay": 0.1, "maximize": True}
OPTIMISERS = {
    "AdamW": optim.AdamW,
    "Adam": partial(optim.Adam, amsgrad=True, **DECAYS),
    "SGD": partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True, **DECAYS),
    "ASGD": partial(optim.ASGD, **DECAYS),
    "Adadelta": partial(optim.Adadelta, **DECAYS),
    "Adagrad": partial(optim.Adagrad, lr_decay=0.1, **DECAYS),
    "Adamax": partial(optim.Adamax, **DECAYS),
    "NAdam": partial(optim.NAdam, **DECAYS),
    "RAdam": partial(optim.RAdam, betas=(0.9, 0.99), **DECAYS),
    "RMSprop": partial(optim.RMSprop, momentum=0.9, centered=True, **DECAYS),
    "Rprop": partial(optim.Rprop, maximize=True),
}


@pytest.mark.parametrize(
    "foreach", [False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["single", "foreach"]
)
@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_step_is_one_region_that_follows_eager(name, foreach, programs):
    eager = parameters()
    ours = copy.deepcopy(eager)
    reference, optimiser = (OPTIMISERS[name](x, foreach=foreach) for x in (eager, ours))
    step = strictly(optimiser.step)
    addresses = [x.data_ptr() for x in ours]
    for _ in range(7):  # RAdam changes its rule at the sixth step.
        give_gradients(eager, ours)
        reference.step()
        step()
    assert_close(ours, eager)
    assert_close(optimiser.state_dict()["state"], reference.state_dict()["state"])
    assert [x.data_ptr() for x in ours] == addresses
    assert programs
    assert all(isinstance(x, _native.Region) for x in programs)


@pytest.mark.parametrize("make", [optim.AdamW, optim.SGD])
def test_a_learning_rate_in_a_tensor_changes_without_a_compile(make, programs):
    eager = parameters()
    ours = copy.deepcopy(eager)
    rate = torch.tensor(0.1)
    reference, step = make(eager, lr=rate), strictly(make(ours, lr=rate).step)
    for _ in range(4):
        give_gradients(eager, ours)
        reference.step()
        step()
        rate.mul_(0.5)
    assert_close(ours, eager)
    assert [type(x) for x in programs] == [_native.Region]


@pytest.mark.parametrize("foreach", [False, True], ids=["single", "foreach"])
@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_is_one_region(clip, foreach, programs):
    eager = parameters()
    ours = copy.deepcopy(eager)
    give_gradients(eager, ours)
    assert_close(
        strictly(lambda: clip(ours, 0.5, foreach=foreach))(), clip(eager, 0.5, foreach=foreach)
    )
    assert_close([x.grad for x in ours], [x.grad for x in eager])
    assert [type(x) for x in programs] == [_native.Region]


def test_the_rarer_operators_on_lists_match_eager():
    def function(xs):
        return torch._foreach_powsum(xs, 3), torch._foreach_clone(xs), torch._foreach_mm(xs, xs)

    xs = [torch.randn(3, 3), torch.randn(5, 5)]
    assert_close(strictly(function)(xs), function(xs))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64], ids=str)
def test_pythons_shifts_match_eager(dtype):
    def function(x, n):
        y = x.clone()
        y <<= 1
        y >>= n
        return x << n, x >> n, x << 3, x >> 2, 1 << n, 100 >> n, y

    x = torch.tensor([-128, -7, 0, 5, 127]).to(dtype)[:, None].repeat(1, 6)
    n = torch.tensor([0, 1, 7, 8, 33, 70]).to(dtype)
    assert_close(strictly(function)(x, n), function(x, n))
