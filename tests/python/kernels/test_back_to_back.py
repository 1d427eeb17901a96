"""Two products with anything row-wise between them are one kernel, which stores no scores."""

import itertools
import math

import numpy as np
import pytest
from graphs import check, graph, normal

# Queries and keys.
SIZES = [
    {"B": b, "M": m, "N": n}
    for b, m, n in [
        (2, 0, 3),
        (2, 3, 0),
        (0, 3, 3),
        (1, 1, 1),
        (2, 1, 200),
        (2, 3, 65),
        (1, 63, 3),
        (2, 65, 63),
        (1, 200, 200),
    ]
]
QKV = "float[B, M, 16] q, float[B, N, 16] k, float[B, N, 24] v"
SCORES = "keys = Transpose<perm = [0, 2, 1]>(k) raw = MatMul(q, keys) s = Mul(raw, quarter)"
LOWEST = float(np.finfo(np.float32).min)
CONSTANTS = {
    "quarter": 0.25,
    "nought": 0.0,
    "hidden": -math.inf,
    "lowest": LOWEST,
    "last": [-1],
}


def softmax(scores):
    """A row with nothing visible is NaN."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        return weights / weights.sum(-1, keepdims=True)


def product(q, k):
    return q.astype(np.float64) @ k.swapaxes(-1, -2)


def hide_some_rows(keep=None, **_):
    if keep is not None:
        keep[..., 1::7, :] = False


def kernels(inputs, body, reference, outputs="y", sizes=SIZES, edit=hide_some_rows):
    """The kinds of the kernels for 200 keys. `body` and `reference` start from the scores, `s`.

    For any number of keys, one more kernel may fold the pieces that many keys are cut into.
    """

    def run(declared, sizes):
        model = graph(declared, f"{SCORES} {body}", outputs, **CONSTANTS)
        return check(model, lambda q, k, **x: reference(product(q, k) / 4, **x), sizes, edit=edit)

    general = run(QKV + inputs, sizes)
    fixed = run((QKV + inputs).replace("N", "200"), [size for size in sizes if size["N"] == 200])
    assert general in (fixed, [*fixed, "reduce"])
    return fixed


KEEP = ", bool[B, M, N] keep"

# More inputs, the way from the scores to the weights, and the same in NumPy.
WEIGHTS = {
    "a mask after the softmax": (
        KEEP,
        "p = Softmax(s) w = Where(keep, p, nought)",
        lambda s, keep: np.where(keep, softmax(s), 0),
    ),
    "a mask before and after the softmax": (
        KEEP,
        "masked = Where(keep, s, hidden) p = Softmax(masked) w = Where(keep, p, nought)",
        lambda s, keep: np.where(keep, softmax(np.where(keep, s, -np.inf)), 0),
    ),
    "a dropout's factor": (
        KEEP,
        "p = Softmax(s) kept = Cast<to = 1>(keep) factor = Div(kept, quarter) w = Mul(p, factor)",
        lambda s, keep: softmax(s) * keep * 4,
    ),
    "no maximum": (
        "",
        "e = Exp(s) total = ReduceSum(e, last) w = Div(e, total)",
        softmax,
    ),
    "no maximum, and a mask": (
        KEEP,
        "masked = Where(keep, s, hidden) e = Exp(masked) t = ReduceSum(e, last) w = Div(e, t)",
        lambda s, keep: softmax(np.where(keep, s, -np.inf)),
    ),
    "two maxima": (
        KEEP,
        """masked = Where(keep, s, hidden) peak = ReduceMax(masked, last)
           centred = Sub(masked, peak) w = Softmax(centred)""",
        lambda s, keep: softmax(np.where(keep, s, -np.inf)),
    ),
    "exp of a log-softmax": (
        KEEP,
        "masked = Where(keep, s, hidden) logs = LogSoftmax(masked) w = Exp(logs)",
        lambda s, keep: softmax(np.where(keep, s, -np.inf)),
    ),
    "two score products": (
        ", float[B, M, 8] a, float[B, N, 8] b",
        "c = Transpose<perm = [0, 2, 1]>(b) more = MatMul(a, c) t = Add(s, more) w = Softmax(t)",
        lambda s, a, b: softmax(s + product(a, b)),
    ),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_any_weights_are_one_kernel(name):
    inputs, body, weights = WEIGHTS[name]
    found = kernels(inputs, f"{body} y = MatMul(w, v)", lambda s, v, **rest: weights(s, **rest) @ v)
    assert found == ["attention"]


def test_the_weights_may_be_an_output():
    def reference(s, v, keep):
        weights = softmax(np.where(keep, s, -np.inf))
        return weights @ v, weights

    body = "masked = Where(keep, s, hidden) w = Softmax(masked) y = MatMul(w, v)"
    assert kernels(KEEP, body, reference, "y w") == ["attention"]


def test_the_weights_may_be_the_right_operand():
    body = """w = Softmax(s) right = Transpose<perm = [0, 2, 1]>(w)
              left = Transpose<perm = [0, 2, 1]>(v) y = MatMul(left, right)"""
    assert kernels("", body, lambda s, v: (softmax(s) @ v).swapaxes(1, 2)) == ["attention"]


def test_a_bias_may_view_the_keys_as_a_grid():
    def reference(q, k, v, down, across):
        scores = product(q, k) / 4
        return softmax(scores + (down + across).reshape(scores.shape)) @ v

    inputs = """float[B, M, 16] q, float[B, 63, 16] k, float[B, 63, 24] v,
                float[B, M, 7, 1] down, float[B, M, 1, 9] across"""
    body = f"""{SCORES} cells = Reshape(s, grid) a = Add(cells, down) b = Add(a, across)
               biased = Reshape(b, flat) w = Softmax(biased) y = MatMul(w, v)"""
    model = graph(inputs, body, quarter=0.25, grid=[0, 0, 7, 9], flat=[0, 0, 63])
    assert check(model, reference, SIZES) == ["attention"]


def test_two_sets_of_values_share_the_weights():
    body = "w = Softmax(s) y = MatMul(w, v) z = MatMul(w, u)"
    found = kernels(
        ", float[B, N, 24] u", body, lambda s, v, u: (softmax(s) @ v, softmax(s) @ u), "y z"
    )
    assert found == ["attention"]


def test_sigmoid_attention_needs_no_fold():
    def reference(s, v, keep):
        return keep / (1 + np.exp(-s)) @ v

    body = "masked = Where(keep, s, hidden) w = Sigmoid(masked) y = MatMul(w, v)"
    assert kernels(KEEP, body, reference) == ["dots"]


@pytest.mark.parametrize("rows", ["M", "3001"])
@pytest.mark.parametrize("are_constants", [False, True])
def test_a_narrow_perceptron_stores_no_hidden_layer(rows, are_constants):
    def reference(x, **given):
        up, bias, down = ((given or weights)[name] for name in ("up", "bias", "down"))
        return np.maximum(x.astype(np.float64) @ up + bias, 0) @ down

    weights = {"up": normal(64, 512), "bias": normal(512), "down": normal(512, 64)}
    body = "a = MatMul(x, up) b = Add(a, bias) h = Relu(b) y = MatMul(h, down)"
    inputs = f"float[{rows}, 64] x"
    if are_constants:
        model = graph(inputs, body, **weights)
    else:
        model = graph(f"{inputs}, float[64, 512] up, float[512] bias, float[512, 64] down", body)
    sizes = [{"M": m} for m in (0, 1, 3, 63, 65, 200, 3001)] if rows == "M" else [{}]
    # Rows of unknown number may be so few that the hidden layer stays in the cache.
    assert check(model, reference, sizes) == (["dot", "dot"] if rows == "M" else ["dots"])


def block_sparse(random, batch, rows, columns):
    blocks = random.random((batch, rows // 64 + 1, columns // 64 + 1)) < 0.4
    return blocks.repeat(64, 1).repeat(64, 2)[:, :rows, :columns]


def padding(random, batch, rows, columns):
    return np.arange(columns) < random.integers(0, columns + 1, (batch, 1, 1))


PATTERNS = [
    block_sparse,
    padding,
    lambda *sizes: padding(*sizes)[..., ::-1],
    lambda random, *shape: random.random(shape) < 0.5,
    # Most blocks are empty, and the rest have a single visible score.
    lambda random, *shape: random.random(shape) < 0.0005,
    lambda random, *shape: False,
]
MASKS = {
    "boolean": ("bool", "Where(mask, s, hidden)", True, False),
    "boolean with the lowest float": ("bool", "Where(mask, s, lowest)", True, False),
    "additive": ("float", "Add(s, mask)", 0.5, -np.inf),
    "additive with the lowest float": ("float", "Add(s, mask)", 0.5, LOWEST),
}


@pytest.mark.parametrize("rows", ["M", pytest.param("1", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", MASKS)
def test_skipping_hidden_blocks_changes_no_value(name, rows):
    dtype, masking, shown, hidden = MASKS[name]
    sizes = [*SIZES, {"B": 3, "M": 130, "N": 700}]
    patterns, random = itertools.cycle(PATTERNS), np.random.default_rng(0)

    def edit(mask, **_):
        mask[...] = np.where(next(patterns)(random, *mask.shape), shown, hidden)

    def reference(s, v, mask):
        fill = LOWEST if "lowest" in name else -np.inf
        return softmax(np.where(mask, s, fill) if dtype == "bool" else s + mask) @ v

    body = f"masked = {masking} w = Softmax(masked) y = MatMul(w, v)"
    each = [size for size in sizes for _ in PATTERNS]
    found = kernels(f", {dtype}[B, {rows}, N] mask", body, reference, sizes=each, edit=edit)
    assert found == ["attention"]
