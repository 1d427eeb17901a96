"""Measures the memory that attention over a long sequence needs beyond its inputs and its output.

The graph spells attention as exporters do: MatMul, Mul, a mask, Softmax and MatMul. The memory is
how far the resident set rises in the first run of a loaded artifact, less the output.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from memory import forget_peak, in_fresh_process, peak_resident_mib, resident_mib
from numpy.typing import NDArray
from record import add_selection, record, show, table
from runtimes import Feed, load_braze

import braze

HEADS, WIDTH = 12, 64
TOLERANCE = 1e-5
# The ONNX text that computes `masked` from `scores`, for each kind of mask.
MASKS = {
    "none": "masked = Identity(scores)",
    "padding": "masked = Where(keep, scores, hidden)",
    "causal": """
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        last = Constant<value_ints = [1]>()
        tokens = Size(keep)
        key = Range(zero, tokens, one)
        query = Unsqueeze(key, last)
        future = Greater(key, query)
        masked = Where(future, hidden, scores)""",
}


def attention_model(mask: str) -> onnx.ModelProto:
    heads = f"float[batch, {HEADS}, seq, {WIDTH}]"
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 17]>
        attention ({heads} q, {heads} k, {heads} v, bool[seq] keep) => ({heads} y) {{
            scale = Constant<value_float = {WIDTH**-0.5}>()
            hidden = Constant<value_float = -inf>()
            keys = Transpose<perm = [0, 1, 3, 2]>(k)
            products = MatMul(q, keys)
            scores = Mul(products, scale)
            {MASKS[mask]}
            weights = Softmax(masked)
            y = MatMul(weights, v)
        }}""")


def error_of(y: NDArray[np.float32], feed: Feed, mask: str) -> float:
    """The error against float64, over some queries of every head."""
    q, k, v = (feed[name].astype(np.float64) for name in "qkv")
    tokens = len(feed["keep"])
    queries = np.linspace(0, tokens - 1, 37).astype(int)
    visible = {"padding": feed["keep"], "causal": np.arange(tokens) <= queries[:, None]}
    weights = np.exp(q[:, :, queries] @ k.swapaxes(2, 3) * WIDTH**-0.5) * visible.get(mask, True)
    exact = weights / weights.sum(-1, keepdims=True) @ v
    return float(np.linalg.norm(y[:, :, queries] - exact) / np.linalg.norm(exact))


def measure(artifact: Path, mask: str, tokens: int) -> tuple[float, float, float]:
    """The first run's extra MiB, seconds and error."""
    run, random = load_braze(artifact), np.random.default_rng(0)
    feed: Feed = {x: random.standard_normal((1, HEADS, tokens, WIDTH), np.float32) for x in "qkv"}
    feed["keep"] = np.arange(tokens) <= tokens * 7 // 8
    forget_peak()
    before, start = resident_mib(), time.perf_counter()
    (y,) = run(feed)
    seconds = time.perf_counter() - start
    return peak_resident_mib() - before - y.nbytes / 2**20, seconds, error_of(y, feed, mask)


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, MASKS)
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--most", type=float, default=np.inf, help="fail above this many MiB")
    args = parser.parse_args()
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")

    rows, extras = [], []
    for mask in args.only or MASKS:
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder, "attention.so")
            braze.compile(attention_model(mask)).save(artifact)
            extra, seconds, error = in_fresh_process(measure, artifact, mask, args.tokens)
        if not error < TOLERANCE:
            return f"with the mask '{mask}', the relative error is {error:.1e}"
        row = {
            "Mask": mask,
            "Tokens": f"{args.tokens:,}",
            "Error": f"{error:.1e}",
            "First run (ms)": f"{seconds * 1e3:.0f}",
            "Extra memory (MiB)": f"{extra:.1f}",
        }
        rows.append(show(row))
        extras.append(extra)

    if args.record:
        record("attention", table(rows))
    return f"attention needs more than {args.most} MiB" if max(extras) > args.most else None


if __name__ == "__main__":
    sys.exit(main())
