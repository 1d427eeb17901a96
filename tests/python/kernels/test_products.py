"""Matrix products match NumPy in float64, from one row to many with one artifact."""

import ml_dtypes
import numpy as np
import pytest
from graphs import check, graph, normal

import braze

ROWS = [{"M": rows} for rows in (1, 2, 3, 4, 5, 8, 13, 64, 131)]
SIZES = [
    {"B": b, "M": m, "K": k, "N": n}
    for b, m, k, n in [
        (1, 1, 1, 1),
        (2, 1, 300, 67),
        (3, 5, 17, 130),
        (2, 37, 64, 1),
        (1, 64, 64, 64),
        (2, 131, 2051, 50),
        (1, 2, 2500, 33),
        (1, 300, 3, 530),
    ]
]


def exact(function):
    """`function`, on inputs that are widened to float64."""
    return lambda **feed: function(**{name: x.astype(np.float64) for name, x in feed.items()})


def weight(depth, columns):
    return normal(depth, columns, scale=depth**-0.5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


OPERANDS = {
    "plain": ("float[M, K] a, float[K, N] b", "y = MatMul(a, b)", lambda a, b: a @ b),
    "left transposed": (
        "float[K, M] a, float[K, N] b",
        "y = Gemm<transA = 1>(a, b)",
        lambda a, b: a.T @ b,
    ),
    "right transposed, with a bias": (
        "float[M, K] a, float[N, K] b, float[N] c",
        "y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(a, b, c)",
        lambda a, b, c: a @ b.T / 2 + 2 * c,
    ),
    "all transposed": (
        "float[K, M] a, float[N, K] b",
        "p = Gemm<transA = 1, transB = 1>(a, b) y = Transpose(p)",
        lambda a, b: b @ a,
    ),
    "batched": ("float[B, M, K] a, float[B, K, N] b", "y = MatMul(a, b)", lambda a, b: a @ b),
    "broadcast batches": (
        "float[B, 1, M, K] a, float[3, K, N] b",
        "y = MatMul(a, b)",
        lambda a, b: a @ b,
    ),
    "batch in the middle": (
        "float[M, B, K] a, float[K, N, B] b",
        "l = Transpose<perm = [1, 0, 2]>(a) r = Transpose<perm = [2, 0, 1]>(b) y = MatMul(l, r)",
        lambda a, b: a.transpose(1, 0, 2) @ b.transpose(2, 0, 1),
    ),
    "one operand twice": ("float[M, K] a", "y = Gemm<transB = 1>(a, a)", lambda a: a @ a.T),
    # Neither function is 0 at 0, so the padding of a tile must not pass through them.
    "functions of both operands": (
        "float[M, K] a, float[K, N] b",
        "l = Sigmoid(a) r = Cos(b) y = MatMul(l, r)",
        lambda a, b: sigmoid(a) @ np.cos(b),
    ),
    "joined along the depth": (
        "float[M, K] a, float[K, N] b, float[M, 5] c, float[5, N] d",
        "l = Concat<axis = 1>(a, c) r = Concat<axis = 0>(b, d) y = MatMul(l, r)",
        lambda a, b, c, d: a @ b + c @ d,
    ),
    "epilogue by row, column and element": (
        "float[M, K] a, float[K, N] b, float[M, 1] c, float[N] d, float[M, N] e",
        "p = MatMul(a, b) s = Mul(p, c) t = Add(s, d) r = Relu(t) y = Sub(e, r)",
        lambda a, b, c, d, e: e - np.maximum(a @ b * c + d, 0),
    ),
}


@pytest.mark.parametrize("name", OPERANDS)
def test_operands_that_are_inputs(name):
    inputs, body, function = OPERANDS[name]
    check(graph(inputs, body), exact(function), SIZES)


def test_an_empty_depth_gives_zeros_and_no_rows_give_nothing():
    inputs, body, function = OPERANDS["right transposed, with a bias"]
    sizes = [{"M": 1, "K": 0, "N": 5}, {"M": 40, "K": 0, "N": 70}, {"M": 0, "K": 3, "N": 5}]
    check(graph(inputs, body), exact(function), sizes)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (7, 200), (96, 64), (2309, 83), (4096, 5)])
def test_constant_weight_with_an_epilogue(depth, columns, transposed):
    w, bias = weight(depth, columns), normal(columns)
    body = f"p = Gemm<transB = {int(transposed)}>(x, w, bias) y = Tanh(p)"
    model = graph(f"float[M, {depth}] x", body, w=w.T if transposed else w, bias=bias)
    check(model, exact(lambda x: np.tanh(x @ w + bias)), ROWS, tolerance=2e-5)


def test_constant_on_the_left():
    w = weight(70, 45).T
    check(graph("float[2, 70, M] x", "y = MatMul(w, x)", w=w), exact(lambda x: w @ x), ROWS)


@pytest.mark.parametrize("widths", [(64, 64, 64), (96, 24, 7)], ids=str)
def test_siblings_keep_their_own_epilogues(widths):
    wq, wk, wv = np.split(weight(80, sum(widths)), np.cumsum(widths)[:2], 1)
    bias = normal(widths[0])
    body = """p = MatMul(x, wq) q = Add(p, bias) r = MatMul(x, wk)
        k = Transpose<perm = [0, 2, 1]>(r) s = MatMul(x, wv) v = Relu(s)"""
    model = graph("float[2, M, 80] x", body, "q k v", wq=wq, wk=wk, wv=wv, bias=bias)
    check(model, exact(lambda x: (x @ wq + bias, (x @ wk).mT, np.maximum(x @ wv, 0))), ROWS)


def test_a_sibling_may_need_the_result_of_another():
    first, second = np.split(weight(48, 96), 2, 1)
    body = "p = MatMul(x, first) s = Softmax(p) q = MatMul(x, second) y = Mul(s, q)"

    def reference(x):
        powers = np.exp(x @ first)
        return powers / powers.sum(-1, keepdims=True) * (x @ second)

    check(graph("float[M, 48] x", body, first=first, second=second), exact(reference), ROWS)


@pytest.mark.parametrize(("width", "hidden"), [(64, 176), (50, 2077)])
def test_gated_mlp(width, hidden):
    (gate, up), down = np.split(weight(width, 2 * hidden), 2, 1), weight(hidden, width)
    body = """g = MatMul(x, gate) u = MatMul(x, up) s = Sigmoid(g) a = Mul(g, s) h = Mul(a, u)
        d = MatMul(h, down) y = Add(x, d)"""
    model = graph(f"float[M, {width}] x", body, gate=gate, up=up, down=down)
    check(model, exact(lambda x: x + (x @ gate * sigmoid(x @ gate) * (x @ up)) @ down), ROWS)


def test_one_table_both_embeds_and_scores():
    table = weight(40, 301).T
    body = "t = Transpose(table) s = MatMul(x, t) i = ArgMax<axis = 1>(x) e = Gather(table, i)"
    model = graph("float[M, 40] x", body, "s e", table=table)
    check(model, exact(lambda x: (x @ table.T, table[x.argmax(1)[:, None]])), ROWS)


@pytest.mark.parametrize("shape", [(64, 96), (2100, 37)], ids=str)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_float_weights(dtype, shape):
    w = weight(*shape).astype(dtype)
    model = graph(f"float[M, {shape[0]}] x", "wide = Cast<to = 1>(w) y = MatMul(x, wide)", w=w)
    check(model, exact(lambda x: x @ w.astype(np.float64)), ROWS)


def test_float16_sums_in_float32():
    w = weight(3000, 40).astype(np.float16)
    model = graph("float16[M, 3000] x", "y = MatMul(x, w)", w=w)
    check(model, exact(lambda x: x @ w), ROWS, tolerance=6e-4)


DEPTH, COLUMNS = 2080, 75
# The attributes, the scale's shape, and how it spreads over the weight.
SCALES = {
    "tensor": ("axis = 0", (), lambda s: s),
    "column": ("axis = 1", (COLUMNS,), lambda s: s),
    "row": ("axis = 0", (DEPTH,), lambda s: s[:, None]),
    "block": ("axis = 0, block_size = 32", (DEPTH // 32, COLUMNS), lambda s: s.repeat(32, 0)),
}


@pytest.mark.parametrize(("dtype", "has_zero"), [(np.int8, False), (np.uint8, True)])
@pytest.mark.parametrize("name", SCALES)
def test_quantised_weights(name, dtype, has_zero):
    attributes, shape, spread = SCALES[name]
    random = np.random.default_rng(0)
    w = random.integers(256, size=(DEPTH, COLUMNS)).astype(dtype)
    scale = random.uniform(0.01, 0.02, shape).astype(np.float32)
    zero = random.integers(100, 150, shape).astype(dtype)
    operands = "w, scale, zero" if has_zero else "w, scale"
    body = f"wide = DequantizeLinear<{attributes}>({operands}) y = MatMul(x, wide)"
    wide = (w.astype(np.float64) - has_zero * spread(zero)) * spread(scale)
    model = graph(f"float[M, {DEPTH}] x", body, w=w, scale=scale, zero=zero)
    check(model, exact(lambda x: x @ wide), ROWS)


def test_sibling_products_share_the_registers():
    model = graph(
        "float[rows, 256] x", "g = MatMul(x, a) u = MatMul(x, b) y = Mul(g, u)",
        a=normal(256, 512), b=normal(256, 512) + 1,
    )  # fmt: skip
    for target in ("x86-64-v3", "x86-64-v4"):
        schedules = braze.schedules(model, target=target)
        assert " by 6|4|1" in schedules
        assert " by 12|" not in schedules
    assert braze.check(model, {"x": normal(41, 256)})
