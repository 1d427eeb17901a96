"""If, and local functions."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_nodes import assert_same, compare, real

import braze

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'
X = real("M", "N")


def model(body, *functions, inputs="float[M, N] x"):
    text = f"{HEADER} graph ({inputs}) => (float y) {{ {body} }}"
    result = onnx.parser.parse_model(text + "".join(f" {FUNCTION} {f}" for f in functions))
    result.graph.output[0].ClearField("type")
    return result


def branch(condition, if_true, if_false, result="y"):
    """Each branch is statements that define `t`, or `f`."""
    return f"""{result} = If({condition}) <
        then_branch = yes () => (t) {{ {if_true} }}, else_branch = no () => (f) {{ {if_false} }}>"""


ONE_COLUMN = "one = Constant<value_ints = [1]>() n = Shape<start = 1>(x) narrow = Equal(n, one)"
SQUEEZE_IF_NARROW = model(ONE_COLUMN + branch("narrow", "t = Squeeze(x, one)", "f = Identity(x)"))


@pytest.mark.parametrize("flag", [False, True])
def test_data_picks_a_branch_that_reads_outer_values(flag):
    inner = branch("big", "t = Softmax(twice)", "f = Neg(x)", "inner").replace("(t)", "(u)")
    inner = inner.replace("t = ", "u = ").replace("(f)", "(v)").replace("f = ", "v = ")
    graph = model(
        "twice = Add(x, x) big = Not(flag)"
        + branch("c", inner + " t = Abs(inner)", "f = Exp(twice)"),
        inputs="float[M, N] x, bool flag, bool c",
    )
    executable, reference = (
        braze.compile(graph),
        onnxruntime.InferenceSession(graph.SerializeToString()),
    )
    for c in (False, True):
        feed = {"x": np.float32([[1, 2, -3]]), "flag": np.array(flag), "c": np.array(c)}
        assert_same(executable.run(feed)["y"], reference.run(None, feed)[0])


def test_sizes_pick_a_branch_at_run_time():
    compare(model(ONE_COLUMN + branch("narrow", "t = Neg(x)", "f = Softmax(x)")), {"x": X})


@pytest.mark.parametrize(("columns", "shape"), [(1, (3,)), ((2, 9), (3, 4))])
def test_branches_may_differ_in_shape_if_the_bounds_decide(columns, shape):
    executable = braze.compile(SQUEEZE_IF_NARROW, dims={"N": columns})
    assert executable.run({"x": np.ones(shape, np.float32).reshape(3, -1)})["y"].shape == shape


def test_data_picks_between_shapes():
    body = branch("c", "t = Transpose(x)", "f = Concat<axis = 1>(x, x)", "either")
    executable = braze.compile(model(body + " y = Softmax(either)", inputs="float[M, N] x, bool c"))
    x = X.sample({"M": 3, "N": 5}, np.random.default_rng(0))
    for c, chosen in [(True, x.T), (False, np.hstack([x, x]))]:
        want = torch.from_numpy(chosen).softmax(-1).numpy()
        assert_same(executable.run({"x": x, "c": np.array(c)})["y"], want)


def test_the_idle_branch_may_need_other_sizes():
    pairs = "two = Constant<value_ints = [-1, 2]>() t = Reshape(x, two)"
    executable = braze.compile(
        model(branch("c", pairs, "f = Neg(x)"), inputs="float[M, N] x, bool c")
    )
    odd = np.ones((1, 3), np.float32)
    assert executable.run({"x": odd, "c": np.array(False)})["y"].shape == (1, 3)
    with pytest.raises(braze.Error, match="Reshape 't'"):
        executable.run({"x": odd, "c": np.array(True)})


def test_a_branch_that_cannot_run_may_hold_anything():
    never = "c = Constant<value = bool {0}>()" + branch("c", "t = StringSplit(x)", "f = Neg(x)")
    assert braze.compile(model(never)).run({"x": np.ones((1, 1), np.float32)})["y"] == -1


def test_nodes_are_ordered_by_what_their_branches_read():
    graph = model(
        branch("c", "t = Neg(late)", "f = Abs(x)") + " late = Exp(x)",
        inputs="float[M, N] x, bool c",
    )
    feed = {"x": np.zeros((1, 1), np.float32), "c": np.array(True)}
    assert braze.compile(graph).run(feed)["y"] == -1


def test_functions_take_attributes_defaults_and_missing_inputs():
    leaky = "Leaky <slope: float = 0.3> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"
    block = """Block <steep, axis> (x, low, high) => (y, z) {
        a = local.Leaky<slope: float = @steep>(x)
        y = Softmax<axis: int = @axis>(a)
        z = Clip(a, low, high) }"""
    body = """top = Constant<value_float = 0.5>()
        a, b = local.Block<steep = 0.9, axis = 0>(x, , top)
        c, d = local.Block(b)
        y = Sum(a, b, c, d)"""
    graph = model(body, leaky, block)
    x = X.sample({"M": 3, "N": 5}, np.random.default_rng(0))
    a = torch.nn.functional.leaky_relu(torch.from_numpy(x), 0.9)
    d = torch.nn.functional.leaky_relu(a.clamp(max=0.5), 0.3)
    want = a.softmax(0) + a.clamp(max=0.5) + d.softmax(-1) + d
    assert_same(braze.compile(graph).run({"x": x})["y"], want.numpy())


def test_a_function_keeps_its_own_operator_set_and_may_branch():
    pick = "Pick (c, x) => (y) {" + branch("c", "t = Softmax(x)", "f = Neg(x)") + "}"
    graph = model("y = local.Pick(c, x)", pick, inputs="float[2, M, N] x, bool c")
    graph.functions[0].opset_import[0].version = 11
    got = braze.compile(graph).run({"x": np.zeros((2, 2, 5), np.float32), "c": np.array(True)})
    assert_same(got["y"], np.full((2, 2, 5), 0.1, np.float32))


def test_overloads_are_told_apart():
    graph = model("y = local.F(x)", "F (x) => (y) { y = Neg(x) }", "F (x) => (y) { y = Abs(x) }")
    graph.functions[1].overload = graph.graph.node[0].overload = "positive"
    assert braze.compile(graph).run({"x": np.float32([[-2, 3]])})["y"].tolist() == [[2, 3]]


def test_a_fault_in_a_function_names_the_call():
    graph = model(
        "y = local.Look(x, i)",
        "Look (x, i) => (row) { row = Gather(x, i) }",
        inputs="float[M, N] x, int64 i",
    )
    with pytest.raises(braze.Error, match=r"Gather 'row' in Look 'y'.*index 7"):
        braze.compile(graph).run({"x": np.ones((2, 2), np.float32), "i": np.array(7)})


def doubling(levels):
    calls = (
        f"F{i} (x) => (y) {{ a = local.F{i + 1}(x) y = local.F{i + 1}(a) }}" for i in range(levels)
    )
    return model("y = local.F0(x)", *calls, f"F{levels} (x) => (y) {{ y = Identity(x) }}")


def nested(depth):
    def field(number, contents):
        prefix = onnx.TensorProto(raw_data=contents).SerializeToString()[1 : -len(contents)]
        return bytes([number << 3 | 2]) + prefix + contents

    graph = field(2, b"g")
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


FLAGGED = "float[M, N] x, bool c"
REFUSALS = [
    (
        SQUEEZE_IF_NARROW,
        r"If 'y': the branches give float32\[M\] and float32\[M, N\], which differ in dtype or",
    ),
    (model(branch("x", "t = Neg(x)", "f = Neg(x)")), "the condition must be one bool"),
    (
        model(branch("c", "t = StringSplit(x)", "f = Neg(x)"), inputs=FLAGGED),
        r"If 'y': then_branch: unsupported operator: StringSplit \('t'\)",
    ),
    (
        model(branch("c", "t = Neg(ghost)", "f = Neg(x)"), inputs=FLAGGED),
        "'ghost' is never defined",
    ),
    (model(branch("c", "t = Neg(y)", "f = Neg(x)"), inputs=FLAGGED), "a cycle through 'y'"),
    (model("y = local.F(x)", "F (a) => (b) { b = Add(a, x) }"), "input 'x' is never defined"),
    (
        model("y = local.F(x, x)", "F (a) => (b) { b = Neg(a) }"),
        "it has 2 inputs, but its function takes 1",
    ),
    (
        model("y = local.F(x)", "F (a) => (b) { b = StringSplit(a) }"),
        r"unsupported operator: StringSplit",
    ),
    (model("y = local.F(x)", "F (a) => (b) { b = local.F(a) }"), "a function may not call itself"),
    (
        model("y = local.F(x)", *["F (a) => (b) { b = Neg(a) }"] * 2),
        "function 'F' is defined twice",
    ),
    (doubling(40), "expand to more than 500000 nodes"),
    (nested(1000), "nested more than 64 deep"),
]


@pytest.mark.parametrize(("graph", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_refusal_gives_the_cause(graph, cause):
    with pytest.raises(braze.Error, match=cause):
        braze.compile(graph)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", {"bidirectional": True}), ("GRU", {}), ("RNN", {"nonlinearity": "relu"})],
)
def test_pytorchs_recurrent_exports_run_at_any_length(kind, options):
    torch.manual_seed(0)
    layers, file = getattr(torch.nn, kind)(12, 20, 2, batch_first=True, **options), io.BytesIO()
    axes = {"x": {0: "batch", 1: "time"}}
    torch.onnx.export(
        layers, (torch.randn(1, 4, 12),), file, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    executable = braze.compile(file.getvalue())
    for shape in [(1, 1, 12), (3, 50, 12)]:
        x = torch.randn(shape)
        got, *_ = executable.run({"x": x.numpy()}).values()
        assert_same(got, layers(x)[0].detach().numpy())
