"""Loop and Scan, and the sequences and optionals that resolve when compiling."""

import numpy as np
import onnxruntime
import pytest
from onnx_nodes import assert_same, compare, mask, real, untyped, whole

import braze

X = real("M", "N")
ONE = "one = Constant<value_float = 1.0>()"
AXIS_0 = "axis0 = Constant<value_ints = [0]>()"


def loop(results, operands, inputs, outputs, body):
    return f"{results} = Loop({operands}) <body = step ({inputs}) => ({outputs}) {{ {body} }}>"


COUNTED = untyped(
    "float[M, N] x, int64 n",
    "last, total, rows",
    loop(
        "last, total, rows",
        "n, , x, x",
        "int64 i, bool go, a, b",
        "on, next, sum, row",
        """on = Identity(go) t = Tanh(a) next = Add(t, x) sum = Add(a, b)
           weight = Cast<to = 1>(i) row = Mul(next, weight)""",
    ),
)
SWAPS = untyped(
    "float[M, N] x, int64 n",
    "p, q",
    "minus = Neg(x)"
    + loop(
        "p, q",
        "n, , x, minus",
        "int64 i, bool go, a, b",
        "on, c, d",
        "on = Identity(go) c = Identity(b) d = Add(a, a)",
    ),
)
HALVES_UNTIL_SMALL = untyped(
    "float[M, N] x, bool start",
    "small, peaks",
    ONE
    + "half = Constant<value_float = 0.5>() big = Exp(x)"
    + loop(
        "small, peaks",
        ", start, big",
        "int64 i, bool go, a",
        "on, next, peak",
        "next = Mul(a, half) peak = ReduceMax<keepdims = 0>(next) on = Greater(peak, one)",
    ),
)
GROWS = untyped(
    "float[M, N] x, int64 n",
    "grown",
    loop(
        "grown",
        "n, , x",
        "int64 i, bool go, a",
        "on, next",
        "on = Identity(go) top = ReduceMean<axes = [0]>(a) t = Sin(top) "
        "next = Concat<axis = 0>(a, t)",
    ),
)
TRIANGLE = untyped(
    "float[M, N] x, int64 n",
    "y",
    loop(
        "y",
        "n, , x",
        "int64 i, bool go, a",
        "on, next",
        "on = Identity(go)"
        + loop(
            "next",
            "i, , a",
            "int64 j, bool still, b",
            "more, c",
            "more = Identity(still) t = Cos(b) c = Add(t, x)",
        ),
    ),
)
BRANCHES_INSIDE = untyped(
    "float[M, N] x, int64 n",
    "y",
    ONE
    + loop(
        "y",
        "n, , x",
        "int64 i, bool go, a",
        "on, next",
        """on = Identity(go) peak = ReduceMax<keepdims = 0>(a) high = Greater(peak, one)
           next = If(high) <then_branch = yes () => (t) { t = Sub(a, one) },
                            else_branch = no () => (f) { f = Exp(a) }>""",
    ),
)
STEPS = whole(low=1, high=7)


@pytest.mark.parametrize(
    "model",
    [COUNTED, SWAPS, GROWS, TRIANGLE, BRANCHES_INSIDE],
    ids=["counted", "swaps", "grows", "nested", "branches"],
)
def test_a_loop_runs_as_often_as_an_input_says(model):
    compare(model, {"x": X, "n": STEPS})


def test_a_loop_stops_when_its_body_says():
    compare(HALVES_UNTIL_SMALL, {"x": X, "start": whole(low=1, high=2, dtype=np.bool_)})


@pytest.mark.parametrize("count", [0, -3])
def test_a_loop_of_no_steps_gives_its_inputs_and_empty_stacks(count):
    x = np.float32([[1, 2, 3]])
    got = braze.compile(COUNTED).run({"x": x, "n": np.int64(count)})
    assert_same(got["last"], x)
    assert got["rows"].shape == (0, 1, 3)


def test_a_loop_keeps_only_what_is_asked_for():
    x = np.ones((2, 2), np.float32)
    with pytest.raises(braze.Error, match="output 'rows': cannot allocate"):
        braze.compile(COUNTED).run({"x": x, "n": np.int64(10**13)})
    whole_loop, part = (braze.schedules(COUNTED, outputs=names) for names in ([], ["last"]))
    assert len(part) < len(whole_loop)


def test_a_stack_needs_rows_of_one_shape():
    model = untyped(
        "float[N] x, int64 n",
        "rows",
        loop(
            "grown, rows",
            "n, , x",
            "int64 i, bool go, a",
            "on, next, row",
            "on = Identity(go) next = Concat<axis = 0>(a, x) row = Neg(next)",
        ),
    )
    executable, x = braze.compile(model), np.float32([1, 2])
    assert executable.run({"x": x, "n": np.int64(1)})["rows"].tolist() == [[-1, -2, -1, -2]]
    with pytest.raises(braze.Error, match=r"Loop 'grown'.* needs rows of one shape"):
        executable.run({"x": x, "n": np.int64(2)})


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_directions = [1, 0], scan_output_directions = [1]",
        ", scan_input_axes = [1, 1], scan_output_axes = [1]",
    ],
)
def test_scan_walks_any_axis_in_either_direction(attributes):
    model = untyped(
        "float[M, N] x, float[M, N] z",
        "last, rows",
        f"""start = ReduceMean<axes = [{int("axes" in attributes)}], keepdims = 0>(x)
            last, rows = Scan(start, x, z) <num_scan_inputs = 2 {attributes},
                body = step (state, a, b) => (next, row) {{
                    p = Mul(state, a) t = Tanh(p) next = Add(t, b) row = Neg(next) }}>""",
    )
    compare(model, {"x": X, "z": X})


def test_a_loop_may_collect_a_sequence():
    model = untyped(
        "float[M, N] x",
        "y, count",
        "n = Constant<value_int = 3>() none = SequenceEmpty<dtype = 1>()"
        + loop(
            "parts",
            "n, , none",
            "int64 i, bool go, s",
            "on, next",
            "on = Identity(go) w = Cast<to = 1>(i) p = Mul(x, w) next = SequenceInsert(s, p)",
        )
        + "y = ConcatFromSequence<axis = 1, new_axis = 1>(parts) count = SequenceLength(parts)",
    )
    compare(model, {"x": X})


def test_sequences_are_split_edited_and_joined():
    model = untyped(
        "float[M, 4] x",
        "y, at",
        """last = Constant<value_int = -1>() first = Constant<value_int = 0>()
           columns = SplitToSequence<axis = 1>(x) fewer = SequenceErase(columns, first)
           at = SequenceAt(fewer, last) more = SequenceInsert(fewer, x, first)
           y = ConcatFromSequence<axis = 1>(more)""",
    )
    compare(model, {"x": real("M", 4)})


def test_pytorchs_unbind_drops_the_axis():
    body = """one = Constant<value_int = 1>() rows = SplitToSequence<keepdims = 0>(x, one)
              y = SequenceAt(rows, one)"""
    compare(untyped("float[3, N] x", "y", body), {"x": real(3, "N")})


def test_a_body_is_mapped_over_a_sequence():
    model = untyped(
        "float[M, N] x",
        "y",
        """row = ReduceMax<axes = [0]>(x) parts = SequenceConstruct(x, row)
           mapped = SequenceMap(parts, row) <body = each (a, b) => (c) { c = Sub(a, b) }>
           y = ConcatFromSequence<axis = 0>(mapped)""",
    )
    x = X.sample({"M": 3, "N": 5}, np.random.default_rng(0))
    want = np.vstack([x, x.max(0)]) - x.max(0)
    assert_same(braze.compile(model).run({"x": x})["y"], want)


def test_an_optional_is_known_to_be_full():
    model = untyped(
        "float[M, N] x, bool c",
        "y, has",
        "o = Optional(x) has = OptionalHasElement(o) e = OptionalGetElement(o) y = Where(c, e, x)",
    )
    compare(model, {"x": X, "c": mask()})


def test_a_decoder_appends_to_its_cache_until_it_chooses_the_last_token():
    model = untyped(
        "float[V, 8] table, int64[1] token, int64 most",
        "tokens, cache",
        AXIS_0
        + "start = Gather(table, token) columns = Transpose(table)"
        + loop(
            "last, cache, tokens",
            "most, , token, start",
            "int64 i, bool go, t, past",
            "on, next, present, chosen",
            """e = Gather(table, t) present = Concat<axis = 0>(past, e)
               mixed = ReduceSum(present, axis0) s = Sin(mixed) logits = MatMul(s, columns)
               next = ArgMax<axis = 1, keepdims = 0>(logits) chosen = Identity(next)
               ends = Equal(next, axis0) more = Not(ends) on = Squeeze(more)""",
        ),
    )
    executable = braze.compile(model)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    lengths = set()
    for seed in range(8):
        table = np.random.default_rng(seed).normal(size=(9, 8)).astype(np.float32)
        feed = {"table": table, "token": np.int64([3]), "most": np.array(40)}
        for got, want in zip(executable.run(feed).values(), reference.run(None, feed), strict=True):
            assert_same(got, want)
        lengths.add(len(want))
    assert len(lengths) > 2
