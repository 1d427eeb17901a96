"""Races a plain float32 matrix product against MKL, through PyTorch, and OpenBLAS, through NumPy.

A size is rows x depth x columns. With both operands as inputs, one artifact serves every size. With
a constant right operand, which braze may pack when it compiles, only the rows are symbolic.
Rates are in GFLOP/s, and a speed above 1 means that braze is faster than both libraries.
"""

import argparse
import sys
from functools import partial

import numpy as np
import onnx
import torch
from fma_peak import peak_flops
from numpy.typing import NDArray
from record import Row, add_selection, record, shortfall, show, summary, table
from threadpoolctl import threadpool_info
from timing import Call, keep_freed_memory, take_turns

import braze

SQUARE = [(n, n, n) for n in (64, 128, 256, 512, 1024, 2048)]
SKINNY = [
    (1, 2048, 2048),
    (4, 768, 3072),
    (16, 3072, 768),
    (128, 768, 3072),
    (4096, 256, 16),
    (2048, 32, 2048),
    (64, 8192, 64),
]
ODD = [(97, 101, 103), (333, 777, 555), (1023, 1025, 1027)]
SIZES = {"x".join(map(str, size)): size for size in SQUARE + SKINNY + ODD}
CONSTANT = "braze, constant"


def compile_product(constant: NDArray[np.float32] | None = None) -> braze.Executable:
    inputs = "float[M, K] a, float[K, N] b" if constant is None else f"float[M, {len(constant)}] a"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 17]>'
        f"product ({inputs}) => (float[M, N] y) {{ y = MatMul(a, b) }}"
    )
    if constant is not None:
        model.graph.initializer.append(onnx.numpy_helper.from_array(constant, "b"))
    return braze.compile(model)


def race(name: str, general: braze.Executable) -> dict[str, float]:
    """Each contender's operations a second. The libraries are given a buffer for their result."""
    rows, depth, columns = SIZES[name]
    # PyTorch's buffers start on a cache line, and NumPy's may not.
    left, right = torch.randn(rows, depth), torch.randn(depth, columns)
    a, b, packed = left.numpy(), right.numpy(), compile_product(right.numpy())
    calls: dict[str, Call] = {
        "MKL": partial(torch.mm, left, right, out=torch.empty(rows, columns)),
        "OpenBLAS": partial(np.matmul, a, b, out=torch.empty(rows, columns).numpy()),
        "braze": lambda: general.run({"a": a, "b": b})["y"],
        CONSTANT: lambda: packed.run({"a": a})["y"],
    }
    exact = a.astype(np.float64) @ b.astype(np.float64)
    for who, call in calls.items():
        error = np.linalg.norm(np.asarray(call()) - exact) / np.linalg.norm(exact)
        if not error < 1e-5:
            sys.exit(f"{name}: {who} has a relative error of {error:.1e}")
    operations = 2 * rows * depth * columns
    return {who: operations / seconds for who, seconds in take_turns(calls).items()}


def speed(rates: dict[str, float], who: str = "braze") -> float:
    return rates[who] / max(rates["MKL"], rates["OpenBLAS"])


def openblas_kernels() -> str:
    """OPENBLAS_CORETYPE may hold OpenBLAS to narrower vectors than the processor has."""
    names = {
        pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"
    }
    return " and ".join(sorted(names))


def as_row(name: str, rates: dict[str, float], peak: float) -> Row:
    return {
        "Size": name.replace("x", " x "),
        **{who: f"{rate / 1e9:.0f}" for who, rate in rates.items()},
        "Speed": f"{speed(rates):.2f}x",
        "Of peak": f"{rates['braze'] / peak:.0%}",
        "Speed, constant": f"{speed(rates, CONSTANT):.2f}x",
        "Of peak, constant": f"{rates[CONSTANT] / peak:.0%}",
    }


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, SIZES)
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed")
    parser.add_argument("--worst", type=float, default=0, help="fail below this worst speed")
    args = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)

    general, results, peak = compile_product(), {}, 0.0
    for name in args.only or SIZES:
        results[name] = race(name, general)
        peak = max(peak, peak_flops())  # The clock drifts, so it is measured throughout.
    rows = [show(as_row(name, rates, peak)) for name, rates in results.items()]

    speeds = [speed(rates) for rates in results.values()]
    packed = [speed(rates, CONSTANT) for rates in results.values()]
    verdict = (
        f"- The measured FMA peak is {peak / 1e9:.0f} GFLOP/s.\n"
        f"- OpenBLAS ran its {openblas_kernels()} kernels.\n"
        f"- With both operands as inputs, braze's speed is {summary(speeds)}.\n"
        f"- With a constant, it is {summary(packed)}."
    )
    print(verdict)
    if args.record:
        record("matmul", verdict, table(rows))
    return shortfall(speeds, args.geomean, args.worst)


if __name__ == "__main__":
    sys.exit(main())
