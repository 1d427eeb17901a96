"""The graph builder means what NumPy means, and says what is wrong when it cannot."""

import math
import re
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import assert_close
from folders import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from tiny_models import refuses
from torch.nn import functional

import braze
from braze import ops

RANDOM = np.random.default_rng(0)
ROW = np.float32([1, -2, 3, 0.5])


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def check_traced(function, types, samples, reference=None):
    """One compile of `function`, which gives a list, agrees at each sample with the `reference`."""
    traced = braze.trace(function, **types)
    for sample in samples:
        expected = (reference or function)(*sample)
        assert_close(traced(*sample), expected, relative=2e-5, absolute=2e-6, note="result")


def test_float_operators_broadcast_with_values_numbers_and_arrays():
    def operators(x, y):
        return [
            *(x + y, 2 - x, x * np.float32(3), ROW / x, -x, +x, abs(x) ** y, 2**x, x**2),
            *(x // y, x % y, 3 // x, 3 % x, x < y, x >= 0, x > ROW, x <= ROW, x == x, x != 1),
            *(x @ ROW, ROW @ x.T, x.T @ y, x.astype(np.int32), x.astype("float64")),
        ]

    types = {"x": "float32[n, 4]", "y": "float32[n, 1]"}
    check_traced(operators, types, [(normal(n, 4), normal(n, 1)) for n in (1, 9)])


def test_integer_operators_round_down():
    def operators(a, b):
        return [a // b, a % b, -7 // b, a << 2, a >> 1, a & b, 5 | a, a ^ b, ~a, (a > 0) & True]

    a, b = np.int32([7, -7, 7, -7, 6, -(2**31)]), np.int32([2, 2, -2, -2, -3, 3])
    check_traced(operators, {}, [(a, b)])


def test_an_array_takes_the_dtype_of_the_value_beside_it():
    scale = braze.trace(lambda x: np.arange(4.0) * x + [1, 2, 3, 4])
    for dtype in (np.float32, ml_dtypes.bfloat16):
        assert_array_equal(scale(ROW.astype(dtype)), np.array([1, 0, 9, 5.5], dtype), strict=True)


def test_reductions():
    def reductions(x):
        return [
            *(x.sum(), x.sum(0), x.prod(-1), x.min((0, 2)), x.max(1, keepdims=True), x.sum(())),
            *(x.mean(keepdims=True), x.var(axis=(1, 2)), x.argmax(1), x.argmin(), (x > 0).sum(0)),
            *(x.argmax(keepdims=True), x.argmin(0, keepdims=True), (x > 0).astype("uint8").sum()),
        ]

    check_traced(reductions, {"x": "float32[a, b, 3]"}, [(normal(1, 2, 3),), (normal(5, 7, 3),)])


def test_shapes():
    def shapes(x):
        a, b, _ = x.shape
        return [
            *(x.reshape(-1), x.reshape(a, -1), x.reshape((-1, 2, b)), x.reshape(a * b, 4), x.T),
            *(x.transpose(1, 0, 2), x.transpose((2, 0, 1)), x.swapaxes(0, -1), *x.T),
            x[:, None].squeeze(1),
        ]

    check_traced(shapes, {"x": "float32[a, b, 4]"}, [(normal(1, 2, 4),), (normal(5, 3, 4),)])


def test_slices_clamp_at_every_size():
    ends = [None, -4, -1, 0, 3]
    parts = [slice(a, b, step) for a in ends for b in ends for step in (None, -2)]
    parts += [slice(None, None, -1), slice(1, None, 3)]
    samples = [(normal(n),) for n in (0, 1, 3, 4, 9)]
    check_traced(lambda x: [x[part] for part in parts], {"x": "float32[n]"}, samples)


def test_indexing():
    def indexing(x, i):
        n = x.shape[0]
        return [
            *(x[0], x[-1, 2], x[..., 1], x[None, :, None, -2], x[n - 1], x[: n // 2], x[()]),
            *(x[:, i], x[:, [2, 0]], x[:, i, i], x[:, i[:, None], np.int8([3, -1])], x[0, :, i]),
            *(x[:, 1, i], x[[0], :, i], x[:, i, None, i], x[:, i, ..., i], x[..., i, ::-1]),
        ]

    samples = [(normal(1, 3, 4), np.int32([2])), (normal(5, 3, 4), np.int32([0, -1, 1, 1]))]
    check_traced(indexing, {"x": "float32[n, 3, 4]", "i": "int32[k]"}, samples)


def test_dimensions_are_numbers():
    def numbers(x):
        n = x.shape[0]
        return [x.sum() / n, x * n**-0.5, n / (n + 1) * x, x + (2 * n - 1) % 4, x / x.size, n > x]

    check_traced(numbers, {"x": "float32[n, 2]"}, [(normal(1, 2),), (normal(6, 2),)])


def test_dimensions_compare_as_formulas():
    n = braze.Dim("n")
    x = braze.Graph().input("x", np.float32, [n, "m", 3])
    assert x.shape == (n, braze.Dim("m"), 3)
    assert n != braze.Dim("m")
    assert {2 * n: "found"}[n + n] == "found"
    assert (n + 3) - n == 3
    assert -n + n * np.int64(2) == n
    assert repr(x) == "<braze.Value float32[n, m, 3]>"


def test_functions_that_numpy_has():
    unary = ["exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    unary += ["floor", "ceil", "round", "sign", "isnan"]

    def functions(module, x):
        return [
            *(getattr(module, name)(x) for name in unary),
            *(getattr(module, name)(abs(x)) for name in ("sqrt", "log", "log1p")),
            *(module.minimum(x, ROW), module.maximum(0, x), module.clip(x, -1, 0.5)),
            *(module.where(x > 0, x, 2), module.where(ROW > 0, 1, x), module.where(x > 0, 1, 2)),
            *(module.concat([x, ROW[None]]), module.stack([x, -x], -1), *module.split(x, 2, 1)),
            *(module.broadcast_to(x, (2, *x.shape)), module.pad(x, [(1, 0), (2, 3)])),
            *(module.cumsum(x, 0), module.full_like(x, 7), module.arange(x.shape[0], like=x)),
            module.asarray(ROW, like=x)[x.argmax(1)],
            module.take_along_axis(x, x.argmax(1, keepdims=True), 1),
        ]

    samples = [(normal(1, 4),), (normal(7, 4),)]
    types = {"x": "float32[n, 4]"}
    check_traced(lambda x: functions(ops, x), types, samples, lambda x: functions(np, x))


def test_functions_that_pytorch_has():
    names = ["sigmoid", "relu", "leaky_relu", "silu", "gelu", "softplus"]

    def ours(x):
        return [
            *(getattr(ops, name)(x) for name in names),
            *(ops.erf(x), ops.rsqrt(abs(x)), ops.gelu_tanh(x), ops.logsumexp(x, 0)),
            *(ops.softmax(x), ops.log_softmax(x, 0), ops.layer_norm(x), ops.rms_norm(x, (0, 1))),
        ]

    def theirs(array):
        x = torch.from_numpy(array)
        results = [
            *(getattr(functional, name)(x) for name in names),
            *(x.erf(), x.abs().rsqrt(), functional.gelu(x, approximate="tanh"), x.logsumexp(0)),
            *(x.softmax(-1), x.log_softmax(0), functional.layer_norm(x, x.shape[1:])),
            functional.rms_norm(x, x.shape, eps=1e-5),
        ]
        return [result.numpy() for result in results]

    check_traced(ours, {"x": "float32[n, m]"}, [(normal(2, 3),), (normal(5, 19),)], theirs)


def test_convolution_and_pooling():
    weight = normal(6, 2, 3, 2)
    options = {"stride": (2, 1), "padding": 1, "dilation": (1, 2), "groups": 2}

    def ours(x):
        pooled = ops.max_pool(x, 3, stride=2, padding=1), ops.avg_pool(x, (2, 3), padding=1)
        return [ops.conv(x, weight, **options), *pooled]

    def theirs(array):
        x = torch.from_numpy(array)
        return [
            functional.conv2d(x, torch.from_numpy(weight), **options).numpy(),
            functional.max_pool2d(x, 3, 2, 1).numpy(),
            functional.avg_pool2d(x, (2, 3), padding=1).numpy(),
        ]

    samples = [(normal(1, 4, 3, 3),), (normal(2, 4, 8, 11),)]
    check_traced(ours, {"x": "float32[n, 4, h, w]"}, samples, theirs)


def test_the_docs_list_every_function():
    text = (ROOT / "docs/builder.md").read_text()
    assert [name for name in ops.__all__ if f"`{name}`" not in text] == []


def softmax_graph():
    graph = braze.Graph()
    x = graph.input("x", "float32[rows, columns]")
    graph.output("y", ops.softmax(x * graph.constant(0.5)))
    return graph


def traced_softmax():
    return braze.trace(lambda x: {"y": ops.softmax(x * 0.5)}, x="float32[rows, columns]")


@pytest.mark.parametrize("make", [softmax_graph, traced_softmax])
def test_a_built_model_goes_wherever_a_model_does(make, tmp_path):
    model, inputs = make(), {"x": normal(3, 5)}
    executable = braze.compile(model, schedules=braze.schedules(model))
    assert executable.outputs == (("y", "float32", ("rows", "columns")),)
    (kernel,) = executable.kernels
    assert all(re.fullmatch(r"test_builder\.py:\d+", node) for node in kernel.nodes)
    assert braze.check(model, inputs)
    report = braze.tune(model, inputs=inputs, budget=0.1, records=tmp_path / "db", progress=False)
    assert report.findings


def test_dims_confine_one_compile_and_leave_the_graph_alone():
    graph = softmax_graph()
    executable = braze.compile(graph, dims={"rows": (2, 4), "columns": 5})
    assert executable.inputs[0].shape == ("rows", 5)
    executable.run({"x": normal(4, 5)})
    for rows in (1, 5):
        with refuses("rows"):
            executable.run({"x": normal(rows, 5)})
    braze.compile(graph).run({"x": normal(9, 9)})
    with refuses("there is no dimension 'batch': the graph has 'columns', 'rows'"):
        braze.compile(graph, dims={"batch": 1})


def test_a_constant_is_a_copy():
    graph, array = braze.Graph(), ROW.copy()
    graph.output("y", graph.constant(array[::-1]) + graph.input("x", "float32"))
    array[:] = 0
    assert_array_equal(braze.compile(graph).run({"x": np.float32(1)})["y"], ROW[::-1] + 1)


def test_nests_keep_their_form_and_name_the_inputs_and_outputs():
    Pair = namedtuple("Pair", "low high")

    @braze.trace(layer={"w": "float32[n]", "more": ["float32[]"]})
    def function(layer, scale=2):
        w = layer["w"] * scale
        return Pair(w.min(), [w.max() + layer["more"][0], None])

    assert function({"more": [10], "w": ROW}) == Pair(-4, [16, None])
    assert function({"w": ROW, "more": [0.5]}, scale=1).high[0] == 3.5
    executable = braze.compile(function)
    assert [spec.name for spec in executable.inputs] == ["layer.w", "layer.more.0"]
    assert [spec.name for spec in executable.outputs] == ["output.0", "output.1.0"]
    with refuses("function: expected 'layer.more.0', got 'layer.b'"):
        function({"w": ROW, "b": ROW})


def test_only_undeclared_parameters_compile_again():
    traces = []

    @braze.trace(x="float32[n]", rate="float32[]")
    def function(x, rate, y, power=1):
        traces.append((y.shape, power))
        return (x.sum() * rate + y) ** power

    assert function(ROW, 2, np.float32(1)) == 6
    assert function(ROW[:2], np.float64(3), np.float32(1)) == -2
    assert function(ROW, 2, np.float32(1), power=2) == 36
    assert_array_equal(function(ROW, 2, torch.ones(2)), [6, 6])
    assert function(ROW, 0, np.float32(7)) == 7
    assert traces == [((), 1), ((), 2), ((2,), 1)]


def test_a_traced_function_may_be_fast():
    x = np.arange(200, dtype=np.float32)
    assert_array_equal(braze.trace(lambda x: x / 3)(x), x / 3)
    assert_array_equal(braze.trace(lambda x: x / 3, precision="fast")(x), x * np.float32(1 / 3))
    assert braze.trace(lambda precision: -precision, precision="int32[]")(2) == -2
    with refuses("precision: expected 'exact', 'fast' or 'bfloat16'"):
        braze.trace(lambda x: x, precision="best")


def test_a_bare_trace_takes_its_types_from_the_first_call():
    @braze.trace
    def double(x):
        """Twice."""
        return x + x

    assert (double.__name__, double.__doc__) == ("double", "Twice.")
    with refuses("double: parameter 'x' has no type"):
        braze.compile(double)
    assert_array_equal(double(np.int8([1, 2])), np.int8([2, 4]), strict=True)
    assert braze.compile(double).outputs == (("output", "int8", (2,)),)


def test_a_traced_function_joins_the_trace_that_calls_it():
    inner = braze.trace(lambda x, w, k: ops.relu(x * w) * k, x="float32[a, 4]", k="float32[]")
    outer = braze.trace(lambda x: inner(x + 1, ROW, 2).sum(1), x="float32[n, 4]")
    x = normal(3, 4)
    assert_allclose(outer(x), 2 * np.maximum((x + 1) * ROW, 0).sum(1), rtol=1e-6)
    assert len(braze.compile(outer).kernels) == 1
    with refuses("'x' is declared as float32[a, 4], got <braze.Value float32[3, 2]>"):
        braze.trace(lambda x: inner(x[:, :2], 1, 2))(x)


def test_a_run_that_breaks_an_assumption_names_the_line():
    pairs = braze.trace(lambda x: x.reshape(-1, 2), x="float32[n]")
    with pytest.raises(braze.Error, match=r"test_builder\.py:\d+ needs n to be a multiple of 2"):
        pairs(normal(3))


MISTAKES = {
    "use ops.where in place of `if`": lambda x: 1 if x > 0 else 2,
    "it is not a number or an array": np.asarray,
    "has no contents until the graph runs": math.exp,
    "belongs to another graph": lambda x: x + braze.Graph().input("x", "float32"),
    "n is known only at run time": lambda x: range(x.shape[0]),
    "Python cannot test, count or convert it": lambda x: x.shape[0] > 1,
    "has no fixed length": list,
    "needs operands of one dtype": lambda x: x * (x > 0),
    "0.5 cannot become int32": lambda x: x.astype("int32") * 0.5,
    "300 is out of range for uint8": lambda x: x.astype("uint8") + 300,
    "/ needs floats, not int32": lambda x: x.astype("int32") / 2,
    "mean needs floats, not bool": lambda x: (x > 0).mean(),
    "an array of them, got 'one'": lambda x: x + "one",
    "do not broadcast": lambda x: x + np.ones(3),
    "axis 2 is out of range for rank 2": lambda x: x.sum(2),
    "has more than one -1": lambda x: x.reshape(-1, -1),
    "4 is not a multiple of 3": lambda x: ops.split(x, 3, axis=1),
    "index 4 is out of range": lambda x: x[:, 4],
    "3 indices were given for a value of rank 2": lambda x: x[0, 0, 0],
    "expected a whole number or a Dim, got 0.5": lambda x: x[0.5],
    "a mask cannot index": lambda x: x[x > 0],
    "by 0, which is not positive": lambda x: x.shape[0] // 0,
    "expected a braze.Value, got ndarray": lambda x: ops.exp(ROW),
    "a window of 5 to fit in a padded size of 4": lambda x: ops.max_pool(x[None], 5),
    "the weight [2, 3, 1] does not fit the input [n, 4, 1]": lambda x: ops.conv(
        x[..., None], np.ones((2, 3, 1))
    ),
    "got 'float'": lambda x: x.astype("float"),
    "returned no value": lambda x: None,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_function(message):
    mistake = MISTAKES[message]
    with refuses(message):
        braze.compile(braze.trace(lambda x: mistake(x), x="float32[n, 4]"))


@pytest.mark.parametrize("text", ["float32[n", "float32[n,,2]", "float32[-1]", "[3]", "f32[3]", 3])
def test_a_bad_type_is_refused_at_the_decorator(text):
    with refuses("parameter 'x': expected"):
        braze.trace(lambda x: x, x=text)


def test_mistakes_around_a_function():
    with refuses("has no parameter 'y'"):
        braze.trace(lambda x: x, y="float32[]")
    with refuses("trace takes types by name"):
        braze.trace("float32[n]")
    with refuses("'x' must be an array, or else a hashable constant"):
        braze.trace(lambda x: x)({1})
    with refuses("float64"):
        braze.trace(lambda x: -x, x="float32[n]")(np.ones(2))
    with refuses("the graph has no outputs"):
        braze.compile(braze.Graph())
