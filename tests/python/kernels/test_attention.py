"""Attention has the same values however it is spelt, at lengths on both sides of a block's."""

import math

import numpy as np
import pytest
import torch
from comparison import assert_close
from graphs import check, graph
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

# Batch, queries, keys and past keys. T is the keys with their past.
SIZES = [
    {"B": b, "M": m, "N": n, "P": p, "T": p + n}
    for b, m, n, p in [
        (1, 1, 1, 0),
        (2, 1, 131, 70),
        (2, 5, 3, 1),
        (1, 64, 64, 64),
        (2, 67, 129, 0),
        (1, 200, 71, 9),
        (1, 13, 600, 3),
    ]
]
SQUARE = [{**sizes, "M": sizes["N"]} for sizes in SIZES[:-1]]
QKV = "float[B, 4, M, 16] q, float[B, 4, N, 16] k, float[B, 4, N, 24] v"
LOWEST = float(np.finfo(np.float32).min)
CONSTANTS = {
    "quarter": 0.25,
    "half": 0.5,
    "four": 4.0,
    "unit": 1.0,
    "nought": 0.0,
    "hidden": -math.inf,
    "lowest": LOWEST,
    "zero": 0,
    "one": 1,
    "second": [1],
    "last": [-1],
}
SCORES = """
    keys = Transpose<perm = [0, 1, 3, 2]>(k)
    products = MatMul(q, keys)
    scores = Mul(products, quarter)"""
POSITIONS = """
    rows = Shape<start = 2, end = 3>(q)
    columns = Shape<start = 2, end = 3>(k)
    row_count = Squeeze(rows)
    column_count = Squeeze(columns)
    row = Range(zero, row_count, one)
    query = Unsqueeze(row, second)
    key = Range(zero, column_count, one)"""
WEIGHTED = "weights = Softmax(masked) y = MatMul(weights, v)"


def softmax(scores):
    """A row with nothing visible is NaN."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def scores_of(q, k):
    return q.astype(np.float64) @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])


def plain(q, k, v):
    return softmax(scores_of(q, k)) @ v


def ahead(scores):
    """How far each key is after each query."""
    return np.arange(scores.shape[-1]) - np.arange(scores.shape[-2])[:, None]


def hide_some_rows(keep=None, **_):
    """Hides every key from the last row of the mask, and the first blocks from its first row."""
    if keep is not None:
        rows = keep.reshape(-1, keep.shape[-1])
        rows[0, : keep.shape[-1] * 2 // 3] = False
        rows[1:][-1:] = False


# More inputs, the way from `scores` to `masked`, and the same in NumPy.
SCORE_FUNCTIONS = {
    "nothing": ("", "masked = Identity(scores)", lambda s: s),
    "boolean mask with -inf": (
        ", bool[B, 1, M, N] keep",
        "masked = Where(keep, scores, hidden)",
        lambda s, keep: np.where(keep, s, -np.inf),
    ),
    "boolean mask with the lowest float": (
        ", bool[M, N] keep",
        "drop = Not(keep) masked = Where(drop, lowest, scores)",
        lambda s, keep: np.where(keep, s, LOWEST),
    ),
    "padding added as BERT does": (
        ", bool[B, 1, 1, N] keep",
        """kept = Cast<to = 1>(keep) dropped = Sub(unit, kept) penalty = Mul(dropped, lowest)
           masked = Add(scores, penalty)""",
        lambda s, keep: s + ~keep * LOWEST,
    ),
    "additive mask of -inf": (
        ", bool[B, 4, M, N] keep",
        "penalty = Where(keep, nought, hidden) masked = Add(penalty, scores)",
        lambda s, keep: s + np.where(keep, 0, -np.inf),
    ),
    "bias for each head": (
        ", float[4, M, N] bias",
        "masked = Add(scores, bias)",
        lambda s, bias: s + bias,
    ),
    "bias by distance": (
        ", float[4, 1, 1] slope",
        f"""{POSITIONS} offset = Sub(key, query) distance = Cast<to = 1>(offset)
            gentle = Mul(slope, quarter) bias = Mul(distance, gentle) masked = Add(scores, bias)""",
        lambda s, slope: s + ahead(s) * slope / 4,
    ),
    "soft cap": (
        "",
        "small = Div(scores, half) bent = Tanh(small) masked = Mul(bent, half)",
        lambda s: np.tanh(s * 2) / 2,
    ),
    "causal": (
        "",
        f"{POSITIONS} future = Greater(key, query) masked = Where(future, hidden, scores)",
        lambda s: np.where(ahead(s) > 0, -np.inf, s),
    ),
    "causal from a triangle": (
        "",
        """size = Shape<start = 2>(scores) full = Expand(hidden, size) penalty = Trilu(full, one)
           masked = Add(scores, penalty)""",
        lambda s: np.where(ahead(s) > 0, -np.inf, s),
    ),
    "only later keys": (
        "",
        f"{POSITIONS} future = Greater(key, query) masked = Where(future, scores, hidden)",
        lambda s: np.where(ahead(s) > 0, s, -np.inf),
    ),
    # Where the padding hides a row's whole past, its future is as likely as that past.
    "causal and padding with the lowest float": (
        ", bool[B, 1, 1, N] keep",
        f"""{POSITIONS} seen = LessOrEqual(key, query) both = And(seen, keep)
            penalty = Where(both, nought, lowest) masked = Add(scores, penalty)""",
        lambda s, keep: s + np.where(keep & (ahead(s) <= 0), 0, LOWEST),
    ),
    # It looks like a mask, but the later keys still count.
    "causal with a mild penalty": (
        "",
        f"{POSITIONS} future = Greater(key, query) masked = Where(future, half, scores)",
        lambda s: np.where(ahead(s) > 0, 0.5, s),
    ),
}


@pytest.mark.parametrize("name", SCORE_FUNCTIONS)
def test_score_function(name):
    inputs, body, function = SCORE_FUNCTIONS[name]

    def reference(q, k, v, **others):
        return softmax(function(scores_of(q, k), **others)) @ v

    model = graph(QKV + inputs, f"{SCORES} {body} {WEIGHTED}", **CONSTANTS)
    assert "attention" in check(model, reference, SIZES, tolerance=2e-5, edit=hide_some_rows)


SPELLINGS = {
    "each operand scaled": f"""
        keys = Transpose<perm = [0, 1, 3, 2]>(k) left = Mul(q, half) right = Mul(keys, half)
        masked = MatMul(left, right) {WEIGHTED}""",
    "scores divided": f"{SCORES} masked = Div(products, four) {WEIGHTED}",
    "softmax by hand": f"""{SCORES}
        peak = ReduceMax(scores, last) shifted = Sub(scores, peak) powers = Exp(shifted)
        total = ReduceSum(powers, last) weights = Div(powers, total) y = MatMul(weights, v)""",
    "divided after the product": f"""{SCORES}
        peak = ReduceMax(scores, last) shifted = Sub(scores, peak) powers = Exp(shifted)
        total = ReduceSum(powers, last) sums = MatMul(powers, v) y = Div(sums, total)""",
    "keys down the rows": """
        queries = Transpose<perm = [0, 1, 3, 2]>(q) products = MatMul(k, queries)
        scores = Mul(products, quarter) columns = Softmax<axis = 2>(scores)
        weights = Transpose<perm = [0, 1, 3, 2]>(columns) y = MatMul(weights, v)""",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(name):
    """The last kernel folds the pieces that the keys of few queries are cut into."""
    kernels = check(graph(QKV, SPELLINGS[name], **CONSTANTS), plain, SIZES)
    assert kernels[-2:] == ["attention", "reduce"]


def test_scores_too_large_for_exp():
    def enlarge(q, **_):
        q *= 60

    model = graph(QKV, SPELLINGS["scores divided"], **CONSTANTS)
    check(model, plain, SIZES, tolerance=1e-4, edit=enlarge)


def test_rows_of_nan_are_replaced_as_pytorch_exports_them():
    body = f"""{SCORES} masked = Where(keep, scores, hidden) raw = Softmax(masked)
        empty = IsNaN(raw) weights = Where(empty, nought, raw) y = MatMul(weights, v)"""

    def reference(q, k, v, keep):
        return np.nan_to_num(softmax(np.where(keep, scores_of(q, k), -np.inf))) @ v

    model = graph(f"{QKV}, bool[B, 1, M, N] keep", body, **CONSTANTS)
    check(model, reference, SIZES, edit=hide_some_rows)


def test_the_weights_may_be_an_output_too():
    model = graph(QKV, SPELLINGS["scores divided"], "y weights", **CONSTANTS)
    check(model, lambda q, k, v: (plain(q, k, v), softmax(scores_of(q, k))), SIZES)


def test_a_softmax_over_the_queries_is_not_attention():
    body = f"{SCORES} weights = Softmax<axis = 2>(scores) y = MatMul(weights, v)"
    model = graph(QKV, body, **CONSTANTS)
    check(model, lambda q, k, v: softmax(scores_of(k, q)).swapaxes(2, 3) @ v, SIZES)


def test_heads_split_from_one_tensor_and_merged_again():
    body = f"""
        heads = Reshape(x, by_head) turned = Transpose<perm = [0, 2, 1, 3]>(heads)
        q, k, v = Split<axis = 1, num_outputs = 3>(turned) {SPELLINGS["scores divided"]}
        back = Transpose<perm = [0, 2, 1, 3]>(y) merged = Reshape(back, flat)"""

    def reference(x):
        heads = x.reshape(*x.shape[:2], 9, 16).swapaxes(1, 2)
        return plain(*np.split(heads, 3, 1)).swapaxes(1, 2).reshape(*x.shape[:2], 48)

    shapes = {"by_head": [0, 0, 9, 16], "flat": [0, 0, 48]}
    check(graph("float[B, N, 144] x", body, "merged", **shapes, **CONSTANTS), reference, SIZES)


def test_past_keys_are_joined_and_returned():
    inputs = """float[B, 4, M, 16] q, float[B, 4, N, 16] new_k, float[B, 4, N, 24] new_v,
        float[B, 4, P, 16] past_k, float[B, 4, P, 24] past_v"""
    body = f"""k = Concat<axis = 2>(past_k, new_k) v = Concat<axis = 2>(past_v, new_v)
        {SCORES} {POSITIONS} past = Sub(column_count, row_count) own = Add(query, past)
        future = Greater(key, own) masked = Where(future, lowest, scores) {WEIGHTED}"""

    def reference(q, new_k, new_v, past_k, past_v):
        k, v = np.concatenate([past_k, new_k], 2), np.concatenate([past_v, new_v], 2)
        scores = scores_of(q, k)
        return softmax(np.where(ahead(scores) > past_k.shape[2], LOWEST, scores)) @ v, k, v

    decoding = [{"B": 2, "M": 1, "N": 1, "P": past} for past in (1, 63, 64, 300)]
    check(graph(inputs, body, "y k v", **CONSTANTS), reference, SQUARE + decoding)


GROUPED = "float[B, 6, M, 16] q, float[B, 2, N, 16] k, float[B, 2, N, 24] v"
OPERATORS = {
    "causal": (QKV, "y = Attention<is_causal = 1>(q, k, v)"),
    "grouped heads": (GROUPED, "y = Attention<scale = 0.3>(q, k, v)"),
    "boolean mask": (f"{GROUPED}, bool[B, 1, M, N] keep", "y = Attention(q, k, v, keep)"),
    "bias and cap": (f"{QKV}, float[M, N] bias", "y = Attention<softcap = 2.0>(q, k, v, bias)"),
    "past": (
        f"{GROUPED}, float[M, T] bias, float[B, 2, P, 16] past_k, float[B, 2, P, 24] past_v",
        "y, all_k, all_v = Attention<is_causal = 1>(q, k, v, bias, past_k, past_v)",
    ),
    "heads in the last axis": (
        "float[B, M, 160] q, float[B, N, 40] k, float[B, N, 7] v",
        "y = Attention<q_num_heads = 4, kv_num_heads = 1>(q, k, v)",
    ),
    "sliding window": (QKV, "y = Attention<is_causal = 1, left_window_size = 70>(q, k, v)"),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_onnx_operator(name):
    inputs, body = OPERATORS[name]
    outputs = body.split("=")[0].replace(",", " ")
    model = graph(inputs, body, outputs, opset=25 if "window" in name else 23)
    evaluator = ReferenceEvaluator(model)
    check(model, lambda **feed: evaluator.run(None, feed), SIZES, edit=hide_some_rows)


sdpa = functional.scaled_dot_product_attention


def repeated_heads(q, k, v, keep):
    k, v = (x[:, :2, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (k, v))
    scores = torch.tanh(q @ k.mT / 8) * 2
    return scores.masked_fill(~keep, torch.finfo(q.dtype).min).softmax(-1) @ v


def by_einsum(q, k, v, keep):
    scores = torch.einsum("bhmd,bhnd->bhmn", q, k) * 0.25
    causal = torch.ones_like(keep).tril()
    return torch.einsum("bhmn,bhnd->bmhd", scores.where(causal, -math.inf).softmax(-1), v)


TORCH_FUNCTIONS = {
    "causal": lambda q, k, v, keep: sdpa(q, k, v, is_causal=True),
    "boolean mask": lambda q, k, v, keep: sdpa(q, k, v, keep),
    "additive mask": lambda q, k, v, keep: sdpa(q, k, v, keep.to(q.dtype).log(), scale=0.1),
    "grouped heads": lambda q, k, v, keep: sdpa(q, k[:, :2], v[:, :2], enable_gqa=True),
    "single query": lambda q, k, v, keep: sdpa(q[:, :, :1], k, v),
    "repeated heads and a cap": repeated_heads,
    "einsum": by_einsum,
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, torch.float32) for name in TORCH_FUNCTIONS), ("causal", torch.bfloat16)],
    ids=str,
)
def test_through_torch(name, dtype, regions):
    function = TORCH_FUNCTIONS[name]
    compiled = torch.compile(
        function, backend="braze", dynamic=True, fullgraph=True, options={"strict": True}
    )
    for queries, keys in [(67, 131), (130, 70), (3, 5)]:
        q, k, v = (torch.randn(2, 4, length, 16).to(dtype) for length in (queries, keys, keys))
        keep = torch.rand(2, 1, queries, keys) > 0.25
        hide_some_rows(keep)
        expected = function(q.double(), k.double(), v.double(), keep)
        tolerance = 1e-5 if dtype == torch.float32 else 1e-2
        assert_close(compiled(q, k, v, keep).double(), expected, of_largest=tolerance)
    assert regions
    assert all(any(kernel.startswith("attention") for kernel in region) for region in regions)


def test_pytorch_is_not_left_the_attention_of_a_training_step(regions):
    q, k, v = (torch.randn(2, 4, 70, 16, requires_grad=True) for _ in range(3))
    function = TORCH_FUNCTIONS["causal"]
    results = (torch.compile(function, backend="braze")(q, k, v, None), function(q, k, v, None))
    assert regions == [["attention0"]]
    for got, want in zip(
        *(torch.autograd.grad(y.square().sum(), (q, k, v)) for y in results), strict=True
    ):
        assert_close(got, want, of_largest=1e-5)
