"""Every ONNX operator, compiled once and compared with another implementation at several sizes."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from folders import ROOT
from onnx_cases import (
    CASES,
    CHANNELS,
    FUSED,
    IMAGES,
    LENGTHS,
    LINES,
    STATES,
    TOKENS,
    X,
    recurrent,
    weights,
)
from onnx_nodes import (
    SIZES,
    assert_same,
    compare,
    from_text,
    ints,
    node,
    oracle,
    real,
)
from quantized_cases import EVERY_QUANTIZED_CASE

import braze


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.model.graph.name)
def test_operator_matches_the_oracle(case):
    compare(case.model, case.inputs)


def test_every_operator_has_a_case():
    names = {name for _, names in braze._native.onnx_operators() for name in names}
    # One node cannot show these at work, or no other implementation can judge it.
    files = ["test_computed_sizes.py", "test_loops.py", "test_random.py"]
    text = "".join(Path(__file__).with_name(file).read_text() for file in files)
    apart = names & set(re.findall(r"= (\w+)[<(]", text))
    assert names == apart | {case.model.graph.name for case in (*CASES, *EVERY_QUANTIZED_CASE)}


def test_the_documented_operators_are_current():
    tool = runpy.run_path(str(ROOT / "tools/operator_table.py"))
    for page in tool["PAGES"]:
        assert tool["HEADER"] in page.read_text()
        assert tool["with_current_table"](page) == page.read_text(), "run ./dev generate"


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_each_sequence_of_a_batch_stops_at_its_own_length(op, gates, direction):
    directions = 2 if direction == "bidirectional" else 1
    model = recurrent(op, gates, directions, LENGTHS, direction=direction).model
    feed = {
        "x0": real(700, 3, 3).sample({}, np.random.default_rng(0)),
        "x4": np.int32([700, 1, 64]),
    }
    results = braze.compile(model).run(feed).values()
    for got, want in zip(results, oracle(model).run(None, feed), strict=True):
        assert_same(got, want)


def test_a_sequence_may_be_empty_but_not_longer_than_its_input():
    model = recurrent("GRU", 3, 2, LENGTHS, STATES, direction="bidirectional").model
    executable = braze.compile(model)
    feed = {
        "x0": np.ones((4, 2, 3), np.float32),
        "x4": np.int32([0, 4]),
        "x5": np.ones((2, 2, 5), np.float32),
    }
    assert_same(executable.run(feed)["y1"], oracle(model).run(None, feed)[1])
    for length in (5, -1):
        with pytest.raises(braze.Error, match=r"GRU 'node'.* out of range"):
            executable.run(feed | {"x4": np.int32([1, length])})


SHAPE_ARITHMETIC = {
    "reshape to a computed shape": """
        shape = Shape(x)
        one = Constant<value_int = 1>()
        zero = Constant<value_ints = [0]>()
        rest = Constant<value_ints = [-1]>()
        columns = Gather(shape, one)
        first = Unsqueeze(columns, zero)
        target = Concat<axis = 0>(first, rest)
        y = Reshape(x, target)""",
    "expand that replaces -1 by 1": """
        columns = Shape<start = 1>(x)
        keep = Constant<value_ints = [-1]>()
        asked = Concat<axis = 0>(columns, keep, keep)
        rank = Shape(asked)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)
        is_kept = Equal(asked, keep)
        target = Where(is_kept, ones, asked)
        y = Expand(x, target)""",
    "range of floats up to a size": """
        size = Size(x)
        limit = Cast<to = 1>(size)
        start = Constant<value_float = 2.0>()
        step = Constant<value_float = 3.0>()
        y = Range(start, limit, step)""",
    "pad to a multiple of eight": """
        columns = Shape<start = 1>(x)
        eight = Constant<value_ints = [8]>()
        zeros = Constant<value_ints = [0, 0, 0]>()
        negated = Neg(columns)
        missing = Mod(negated, eight)
        pads = Concat<axis = 0>(zeros, missing)
        y = Pad(x, pads)""",
    "roll by a remainder of sizes": """
        columns = Shape<start = 1>(x)
        last = Constant<value_ints = [-1]>()
        start = Mod(last, columns)
        y = Slice(x, start, columns, last)""",
    "slice from a bound of either sign": """
        rows = Shape<end = 1>(x)
        four = Constant<value_ints = [4]>()
        last = Constant<value_ints = [-1]>()
        start = Sub(rows, four)
        y = Slice(x, start, last, last)""",
}


@pytest.mark.parametrize("name", SHAPE_ARITHMETIC)
def test_shapes_are_computed_from_symbolic_sizes(name):
    model = from_text("(float[M, N] x) => (float y)", SHAPE_ARITHMETIC[name])
    model.graph.output[0].ClearField("type")
    compare(model, {"x": X})


def test_a_window_that_does_not_fit_is_refused_at_run_time():
    executable = braze.compile(node("Conv", LINES, weights(2, 4, 3), dilations=[2]).model)
    assert executable.run({"x0": np.zeros((1, 4, 5), np.float32)})["y0"].shape == (1, 2, 1)
    with pytest.raises(braze.Error, match="'node' needs a window of 5 to fit"):
        executable.run({"x0": np.zeros((1, 4, 4), np.float32)})


def test_split_takes_a_long_list_of_sizes():
    names = ", ".join(f"p{i}" for i in range(70))
    ones = ", ".join("1" * 70)
    body = f"sizes = Constant<value_ints = [{ones}]>() {names} = Split(x, sizes) y = Sub(p69, p1)"
    compare(from_text("(float[70, N] x) => (float[1, N] y)", body), {"x": real(70, "N")})


def test_skip_layer_normalization_also_gives_the_sum():
    case = node("SkipLayerNormalization", TOKENS, TOKENS, *[CHANNELS] * 3, outputs=4, **FUSED)
    case.model.graph.node[0].output[1:3] = ["", ""]
    del case.model.graph.output[1:3]
    compare(case.model, case.inputs)


@pytest.mark.parametrize("op", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"])
def test_inverse_functions_keep_the_digits_of_a_double(op):
    x = np.concatenate([np.geomspace(1e-200, 1e200, 401), np.linspace(0, 2, 1001)])
    x = np.concatenate([x, -x])
    got = braze.compile(node(op, real("N", dtype=np.float64)).model).run({"x0": x})["y0"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, getattr(np, "arc" + op[1:])(x), rtol=1e-14)


def test_top_k_takes_nan_as_the_largest():
    executable = braze.compile(node("TopK", real("N"), ints(4), outputs=2).model)
    x = np.float32([1, np.nan, np.inf, np.nan, 2])
    assert executable.run({"x0": x})["y1"].tolist() == [1, 3, 2, 4]


def test_an_output_that_is_listed_twice_comes_once():
    model = from_text("(float[N] x) => (float[N] y, float[N] y)", "y = Neg(x)")
    assert braze.compile(model).run({"x": np.ones(1, np.float32)}) == {"y": [-1]}


def test_group_normalization_of_opset_18_scales_whole_groups():
    scale, bias = np.float32([2, 3]), np.float32([5, 7])
    by_group = node("GroupNormalization", IMAGES, scale, bias, opset=18, num_groups=2)
    by_channel = node("GroupNormalization", IMAGES, scale.repeat(4), bias.repeat(4), num_groups=2)
    feed = {"x0": IMAGES.sample(SIZES[0], np.random.default_rng(0))}
    got = braze.compile(by_group.model).run(feed)["y0"]
    assert_same(got, oracle(by_channel.model).run(None, feed)[0])
