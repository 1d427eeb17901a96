"""Operators that have several algorithms give onnxruntime's results, whichever one is chosen."""

from random import Random

import numpy as np
import pytest
from comparison import assert_close
from graphs import graph, normal
from onnx_nodes import assert_same, ints, node, oracle, real

import braze

SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(12, 60))]


def compare_at(case, *all_sizes):
    executable, reference = braze.compile(case.model), oracle(case.model)
    for sizes in all_sizes:
        feed = {name: x.sample(sizes, np.random.default_rng(0)) for name, x in case.inputs.items()}
        results = executable.run(feed).values()
        for got, want in zip(results, reference.run(None, feed), strict=True):
            assert_same(got, want)


def planes(r, channels, rank, least):
    """An input with symbolic or fixed lengths, and the sizes to run it at."""
    sizes = [{name: least + r.randrange(extra) for name in "HW"} for extra in (1, 6, 40)]
    lengths = [r.choice((name, name, sizes[2][name])) for name in "HW"[-rank:]]
    return real("B", channels, *lengths), [size | {"B": r.choice((1, 2))} for size in sizes]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_transposed_convolution(seed):
    r = Random(seed)
    rank, groups = r.choice((1, 2)), r.choice((1, 1, 2))
    inputs, outputs = r.choice((1, 3, 20)) * groups, r.choice((1, 2, 17))
    window = [r.choice((1, 2, 3, 4, 7, 16 // rank)) for _ in range(rank)]
    strides = [r.choice((1, 2, 2, 3, 8 // rank)) for _ in range(rank)]
    x, sizes = planes(r, inputs, rank, least=2)
    case = node(
        "ConvTranspose",
        x,
        normal(inputs, outputs, *window, scale=0.1),
        normal(outputs * groups),
        group=groups,
        strides=strides,
        dilations=[r.choice((1, 1, 1, 2)) for _ in range(rank)],
        pads=[r.randrange(side // 2 + 1) for side in window * 2],
        output_padding=[r.randrange(stride) for stride in strides],
    )
    compare_at(case, *sizes)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_window_that_is_mostly_over_padding(seed):
    r = Random(seed)
    window, dilations = ([r.choice(sizes) for _ in range(2)] for sizes in ((3, 4, 7), (1, 2, 5)))
    spans = [(side - 1) * dilation for side, dilation in zip(window, dilations, strict=True)]
    before, groups = [r.randrange(span + 2) for span in spans], r.choice((1, 4))
    after = [max(span - pad, 0) + r.randrange(3) for span, pad in zip(spans, before, strict=True)]
    x, filters = real("B", 4, r.randint(1, 3), r.randint(1, 6)), normal(8, 4 // groups, *window)
    options = {"dilations": dilations, "strides": [r.choice((1, 2))] * 2, "pads": before + after}
    compare_at(node("Conv", x, filters, group=groups, **options), {"B": 2})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_resize_by_whole_factors(seed):
    r = Random(seed)
    x, sizes = planes(r, r.choice((1, 3, 16)), 2, least=8)
    case = node(
        "Resize",
        x,
        None,
        np.float32([1, 1, *(r.choice((0.25, 0.5, 1, 2, 2, 3, 4)) for _ in range(2))]),
        mode=r.choice(("nearest", "linear", "cubic")),
        nearest_mode=r.choice(("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        coordinate_transformation_mode=r.choice(("half_pixel", "asymmetric", "pytorch_half_pixel")),
    )
    compare_at(case, *sizes)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pool_with_a_large_window(seed):
    r = Random(seed)
    window = [r.choice((1, 3, 5, 9, 13)) for _ in range(2)]
    op, options = r.choice((("MaxPool", {}), ("AveragePool", {"count_include_pad": seed % 2})))
    x, sizes = planes(r, r.choice((2, 19, 64)), 2, least=max(window))
    strides, pads = [r.choice((1, 1, 2)) for _ in range(2)], [side // 2 for side in window] * 2
    compare_at(node(op, x, kernel_shape=window, strides=strides, pads=pads, **options), *sizes)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_border_as_wide_as_the_image_allows(mode):
    case = node("Pad", real(2, "H", "W"), ints(0, 1, 20, 0, 3, 7), mode=mode)
    compare_at(case, {"H": 4, "W": 21}, {"H": 9, "W": 70})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64])
@pytest.mark.parametrize(("count", "length"), [(3, 9000), (40, 64), (300, 8400), (5000, 5000)])
def test_top_k_is_the_start_of_a_stable_sort(count, length, dtype):
    model = node("TopK", real("M", length, dtype=dtype), ints(count), outputs=2).model
    x = normal(3, length, scale=30).astype(dtype)
    values, places = braze.compile(model).run({"x0": x}).values()
    order = np.argsort(-x.astype(np.float64), kind="stable")[:, :count]
    assert_close(places, order)
    assert_close(values, np.take_along_axis(x, order, 1))


def test_winograd_gives_the_direct_methods_infinities_and_zeros():
    filters = np.abs(normal(32, 32, 3, 3)) + 0.1
    filters[:, 6] *= 1e-3
    model = graph("float[1, 32, H, W] x", "y = Conv<pads = [1, 1, 1, 1]>(x, w)", w=filters)
    executable = braze.compile(model)
    assert len(executable.kernels) > 3, "the direct method has at most a copy on each side"
    x = normal(1, 32, 21, 30)
    x[..., 10:, 20:] = 0
    x[0, 3, 2, 2], x[0, 4, 6, 9], x[0, 5, 15, 3] = np.inf, -np.inf, np.nan
    # The sum of two such inputs overflows, but their products with the filters do not.
    x[0, 6, 3, 24:26] = 3e38, 3e38
    got = executable.run({"x": x})["y"]

    padded = np.pad(x[0].astype(np.float64), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    want = np.einsum("chwij,ocij->ohw", windows, filters)[None]
    assert_close(got, want, relative=1e-4, absolute=1e-4, same_dtype=False)
    assert not got[..., 11:, 21:].any()


@pytest.mark.parametrize("columns", [3, 8, 20, 24, 40, 100])
def test_the_sums_of_a_few_columns(columns):
    model = graph(f"float[300, {columns}] x", "y = ReduceSum(x, a)", a=[0])
    x = normal(300, columns)
    assert_close(braze.compile(model).run({"x": x})["y"], x.sum(0, keepdims=True), absolute=1e-4)


def test_one_step_takes_all_the_sums_of_a_few_columns():
    model = graph("float[4000, 100] x", "y = ReduceSum(x, a)", a=[0])
    assert "by 16 unrolled 7|" in braze.schedules(model, target="x86-64-v4")


def test_a_window_within_a_row_keeps_its_sums_in_registers():
    model = graph(
        "float[1, 8, 14, 98] x", "c = Conv<group = 8>(x, w) y = Relu(c) m = GlobalAveragePool(y)",
        "y m", w=normal(8, 1, 3, 3),
    )  # fmt: skip
    assert braze.schedules(model, target="x86-64-v4").count(" by 3|1") == 2
    assert braze.check(model, {"x": normal(1, 8, 14, 98)})
