"""Regions write to their inputs in place, and share their working memory."""

import subprocess
import sys

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("regions")


def compiled(function, dynamic=None, strict=True):
    options = {"strict": strict}
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options=options
    )


def check(function, *bases, views=lambda *bases: bases, fast=None):
    """Compares the results, and all the memory of which `views` makes the arguments."""
    ours, theirs = ([x.clone() for x in bases] for _ in range(2))
    assert_close((fast or compiled(function))(*views(*ours)), function(*views(*theirs)))
    assert_close(ours, theirs)


def pytorch_copies(function, *arguments):
    """How many tensors PyTorch copies during a call, once that is compiled."""
    function(*arguments)
    with torch.autograd.profiler.profile() as profile:
        function(*arguments)
    return sum(event.name in ("aten::copy_", "aten::clone") for event in profile.function_events)


def index_put(x, y):
    x[torch.arange(3) * 2] = y[:3]


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def old_value_after_the_write(x, y):
    old = x.clone()
    x.mul_(y)
    return old.flip(0) + x, old.sum(0), old


WRITES = {
    "whole": lambda x, y: x.add_(y),
    "slice": lambda x, y: x[1:4].mul_(y[:3]),
    "slice with a step": lambda x, y: x[:, 1::2].copy_(y[:, ::2]),
    "nested slices": lambda x, y: x[1:][:, 2:5][1:3].sub_(y[:2, :3]),
    "select": lambda x, y: x[2].add_(y[0]),
    "one element": lambda x, y: x[2][-1].fill_(7),
    "two slices that overlap": lambda x, y: (x[:4].add_(y[:4]), x[2:].mul_(2)),
    "index_put": index_put,
    "repeated indices": lambda x, y: x.index_put_((torch.arange(6) // 2,), y, accumulate=True),
    "two scatters": lambda x, y: x.scatter_reduce_(
        0, (y[:2] > 0).long(), y, "sum", include_self=False
    ),
    "diagonal": lambda x, y: x.diagonal().add_(y[0]),
    "its own transpose": lambda x, y: x.copy_(x.t() + y),
    "its own rows, shifted": lambda x, y: x[1:].copy_(x[:-1].clone()),
    "its own first row": lambda x, y: x.sub_(x[0].clone()),
    "its own softmax": lambda x, y: x.copy_(x.softmax(-1)),
    "its own running sum": lambda x, y: x.copy_(x.cumsum(0)),
    "its own product": lambda x, y: x.copy_(x @ y),
    "swap": swap,
    "old value after the write": old_value_after_the_write,
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_matches_eager(write):
    check(WRITES[write], torch.randn(6, 6), torch.randn(6, 6))


@pytest.mark.parametrize(
    "write", ["whole", "slice", "nested slices", "select", "index_put", "two scatters"]
)
def test_a_simple_write_is_not_copied_back(write):
    x, y = torch.randn(2, 6, 6).unbind()
    assert pytorch_copies(compiled(WRITES[write]), x.clone(), y.clone()) == 0


LAYOUTS = {
    "transposed": lambda x: x.transpose(1, 3),
    "channels last": lambda x: x.permute(0, 3, 1, 2),
    "with an offset": lambda x: x[1:],
    "with gaps": lambda x: x[:, ::2, 1:],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_input_of_any_layout_is_written(layout):
    def function(x):
        x[:, 1].add_(x[:, 0])
        return x.mul_(2).sum(1)

    fast = compiled(function)
    check(function, torch.randn(3, 4, 5, 6), views=lambda x: [LAYOUTS[layout](x)], fast=fast)
    if layout != "with gaps":
        assert pytorch_copies(fast, LAYOUTS[layout](torch.randn(3, 4, 5, 6))) == 0


ALIASES = {
    "the same tensor": lambda x: (x, x),
    "the same memory": lambda x: (x, x.view(6, 6)),
    "transposed": lambda x: (x, x.t()),
    "overlapping": lambda x: (x[1:], x[:-1]),
    "side by side": lambda x: (x[:3], x[3:]),
}


@pytest.mark.parametrize("aliases", ALIASES)
def test_arguments_may_share_memory(aliases):
    def function(x, y):
        x.add_(y * 2)
        return y + 1

    check(function, torch.randn(6, 6), views=ALIASES[aliases])


@pytest.mark.parametrize("aliases", ["the same memory", "overlapping", "side by side"])
def test_arguments_may_share_memory_though_they_were_traced_apart(aliases):
    def function(x, y):
        x.add_(y.flip(0))

    fast, base = compiled(function), torch.randn(6, 6)
    fast(*(x.clone() for x in ALIASES[aliases](base)))
    check(function, base, views=ALIASES[aliases], fast=fast)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.digamma(), x.add_(1)),
        lambda x: (x[1:].digamma() * 2, x.add_(1)),
        lambda x: x.add_((x * 2).digamma()).sum(),
        lambda x: ((x * 2).digamma() + x, x[0].zero_()),
    ],
    ids=["reads it", "reads a view", "gives the new value", "comes before a later read"],
)
def test_an_operator_left_to_pytorch_sees_the_old_value(function):
    check(function, torch.rand(4, 5) + 1, fast=compiled(function, strict=False))


def write_at_tensor(cache, rows, at):
    cache[:, at] = rows


def write_at_number(cache, rows, at):
    cache[:, at : at + rows.shape[1]] = rows


@pytest.mark.parametrize("write", [write_at_tensor, write_at_number])
def test_a_cache_is_written_at_changing_positions(write, regions):
    def step(cache, rows, at):
        write(cache, rows, at)
        return (rows @ cache.mT).softmax(-1) @ cache

    fast, cache = compiled(step, dynamic=True), torch.randn(3, 40, 8)
    for start, count in [(2, 5), (7, 2), (20, 9), (33, 6)]:
        rows = torch.randn(3, count, 8)
        at = torch.arange(start, start + count) if write is write_at_tensor else start
        check(step, cache, rows, views=lambda *tensors, at=at: (*tensors, at), fast=fast)
    assert len(regions) == 1
    assert pytorch_copies(fast, cache, rows, at) == 0


def test_a_write_counts_a_version():
    weight, x, y = torch.randn(6, 6, requires_grad=True), torch.randn(6, 6), torch.randn(6, 6)
    loss = (weight * x).sum()
    compiled(WRITES["slice"])(x, y)
    assert x._version > 0 == y._version
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("budget", [1.0, 0.0])
def test_a_gradient_uses_the_value_before_the_write(budget):
    def function(w, b):
        y = (w * b.clone()).sum()
        b.add_(1)
        return y

    w, b = torch.randn(9, requires_grad=True), torch.randn(9)
    old = b.clone()
    with torch._functorch.config.patch(activation_memory_budget=budget):
        compiled(function)(w, b).backward()
    assert_close((w.grad, b), (old, old + 1))


@pytest.mark.parametrize("strict", [False, True])
def test_a_dropout_is_not_drawn_again_to_save_memory(strict):
    x = (torch.rand(500) + 1).requires_grad_()
    with torch._functorch.config.patch(activation_memory_budget=0):
        y = compiled(lambda x: functional.dropout(x * x, 0.5), strict=strict)(x)
        y.sum().backward()
    assert 150 < y.count_nonzero() < 350
    assert_close(x.grad, (y != 0) * 4 * x)


# Prints how many MiB the process grows by, when each function first runs on a large input. A new
# process has no working memory left over from other tests.
_GROWTH = """
import pathlib, resource, torch

def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

def growth(source, rows):
    fast = torch.compile(eval(source), backend="braze", dynamic=True)
    fast(torch.ones(5, 64))
    x = torch.ones(rows, 64)
    before = resident()
    fast(x)
    print((resident() - before) >> 20)

growth("lambda x: x.mul_(2)", 1 << 17)
growth("lambda x: x[2:4].add_(1)", 1 << 17)
for k in range(3):
    growth(f"lambda x: ((x + {k}).cumsum(0).flip(0) * x).cumsum(1).amax()", 1 << 17)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_writes_need_no_working_memory_and_regions_share_theirs():
    run = subprocess.run([sys.executable, "-c", _GROWTH], capture_output=True, check=True)
    whole, part, first, *later = map(int, run.stdout.split())
    # The input has 32 MiB.
    assert max(whole, part) < 8
    assert first >= 24
    assert sum(later) < 8
