"""Operators that real models reach, in the cases that OpInfo's samples leave out."""

import logging
import math
import timeit

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch_samples import Sample, check

pytestmark = [pytest.mark.usefixtures("regions"), pytest.mark.filterwarnings("ignore")]

EDGES = torch.tensor([-math.inf, -1, -0.0, 0, 1, 1, 2.5, math.inf, math.nan])


def compiled(function, dynamic=None, strict=True):
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options={"strict": strict}
    )


def edges(*shape):
    return EDGES[torch.randint(len(EDGES), shape)]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_searches_agree_on_ties_infinities_and_nan(dynamic):
    def function(rows, values):
        return (
            torch.searchsorted(rows, values),
            torch.searchsorted(rows, values, side="right", out_int32=True),
            torch.bucketize(values.long() % 5, rows[0], right=True),
        )

    fast = compiled(function, dynamic)
    for length in (0, 7, 16):
        rows, values = edges(3, length).sort().values, edges(3, 20)
        assert_close(fast(rows, values), function(rows, values))


def test_running_extremes_take_the_last_tie_and_the_last_nan():
    def function(x):
        return *x.cummax(1), *x.cummin(0), *(x > 0).cummax(-1)

    fast = compiled(function, dynamic=True)
    for shape in ((5, 17), (9, 4)):
        x = edges(*shape)
        assert_close(fast(x), function(x), equal_nan=True)


@pytest.mark.parametrize(("bins", "low", "high"), [(8, 0, 7), (10, 0, 1), (30, -0.7, 2.3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_histogram_agrees_on_the_edges_of_its_bins(bins, low, high, dtype):
    x = torch.cat([torch.arange(-100, 800, dtype=dtype) / 100, EDGES])
    check(Sample(torch.histc, (x, bins, low, high)))


@pytest.mark.parametrize(
    "aligns", [False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["centres", "corners"]
)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_grid_may_reach_far_outside_its_image(mode, padding, aligns):
    image = torch.randn(2, 3, 4, 5, dtype=torch.float64, requires_grad=True)
    grid = (3 * torch.randn(2, 6, 7, 2, dtype=torch.float64)).requires_grad_()
    check(Sample(functional.grid_sample, (image, grid, mode, padding, aligns)))


@pytest.mark.parametrize(
    "how",
    [{"size": (3, 13)}, {"size": (11, 1), "align_corners": True}, {"scale_factor": (0.4, 1.7)}],
    ids=["size", "corners", "scale"],
)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_resizing_matches_eager(mode, how):
    options = {"mode": mode, "antialias": True, **how}
    image = torch.randn(2, 3, 11, 7)
    check(Sample(functional.interpolate, (image.clone().requires_grad_(),), options))
    image[0, 0, 4, 2] = math.nan
    check(Sample(functional.interpolate, (image,), options, symbolic=True))


def test_a_range_with_a_float_step_may_have_a_symbolic_length():
    def function(x):
        n = x.shape[0]
        return torch.arange(n, -n, -1.0).sum() + torch.arange(1, n, 3.0)

    fast = compiled(function, dynamic=True)
    for n in (4, 5, 9):
        assert_close(fast(torch.empty(n)), function(torch.empty(n)))


def test_global_pooling_of_channels_last_leaves_nothing_to_pytorch(caplog):
    def function(x):
        return functional.adaptive_avg_pool2d(x * x, 1).square().sum()

    x = torch.randn(2, 5, 3, 4).contiguous(memory_format=torch.channels_last).requires_grad_()
    with caplog.at_level(logging.INFO, "braze.torch"):
        actual = torch.autograd.grad(compiled(function, strict=False)(x), x)
    assert_close(actual, torch.autograd.grad(function(x), x))
    assert not [record for record in caplog.records if record.name == "braze.torch"]


def least_seconds(function):
    return min(timeit.repeat(function, number=1, repeat=20))


ROWS = torch.tensor([3, 1])
WRITES = {
    "scatter": lambda x, y: x.scatter_(0, ROWS[:, None].expand_as(y), y),
    "scatter_add": lambda x, y: x.scatter_add_(0, ROWS[:, None].expand_as(y), y),
    "scatter_reduce": lambda x, y: x.scatter_reduce_(0, ROWS[:, None].expand_as(y), y, "amax"),
    "index_copy": lambda x, y: x.index_copy_(0, ROWS, y),
    "index_add": lambda x, y: x.index_add_(0, ROWS, y, alpha=2),
    "index_fill": lambda x, y: x.index_fill_(0, -ROWS, y[0, 0]),
    "to a slice": lambda x, y: x[2:].index_copy_(0, ROWS, y),
}


@pytest.mark.parametrize("is_transposed", [False, True], ids=["rows", "columns"])
@pytest.mark.parametrize("name", WRITES)
def test_a_scatter_to_an_input_does_not_copy_it(name, is_transposed):
    def function(x, y):
        WRITES[name](x, y)

    rows, columns = 2**19, 8
    x = torch.rand(columns, rows).T if is_transposed else torch.rand(rows, columns)
    y, expected, fast = torch.randn(2, columns), x.clone(), compiled(function)
    function(expected, y)
    fast(x, y)
    assert x.equal(expected)
    # In place, it is tens of times quicker than a copy.
    assert least_seconds(lambda: fast(x, y)) < least_seconds(lambda: expected.copy_(x)) / 2


@pytest.mark.parametrize("reduce", ["sum", "mean", "amin"])
def test_a_reduction_without_its_old_values_may_write_to_a_slice(reduce):
    def function(x, y):
        x[1:].index_reduce_(0, ROWS[[0, 0]], y, "mean")
        x[:5].scatter_reduce_(0, ROWS[:, None].expand_as(y), y, reduce, include_self=False)

    x, y = torch.randn(4, 7).T, torch.randn(2, 4)
    expected = x.clone()
    function(expected, y)
    compiled(function)(x, y)
    assert_close(x, expected)


@pytest.mark.parametrize("write", [torch.index_add, torch.index_copy])
@pytest.mark.parametrize("place", [-1, 4])
def test_an_index_out_of_range_is_a_fault(write, place):
    with pytest.raises(IndexError):
        compiled(write)(torch.zeros(4), 0, torch.tensor([place]), torch.ones(1))
