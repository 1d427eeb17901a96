"""Finds the largest error of braze's float32 math functions over all 2^32 arguments.

The error is in units in the last place (ULP), against PyTorch in float64. A wrong NaN, infinity,
zero or sign is infinitely wrong.
"""

import argparse
import ctypes
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

import braze

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]

ALLOWED_ULPS = 4
# A block of arguments, its results and their reference stay in the second-level cache.
BLOCK = 1 << 15
# Arguments that are always checked, whatever the stride.
LIMITS = np.finfo(np.float32)
LANDMARKS = np.array(
    [0, LIMITS.smallest_subnormal, LIMITS.smallest_normal, 1, LIMITS.max, np.inf, np.nan],
    np.float32,
)


class Function(NamedTuple):
    exact: Callable[[torch.Tensor], torch.Tensor]
    is_monotonic: bool
    mirror: Callable[[Doubles], Doubles] | None = None
    """Gives f(-x) from f(x)."""


FUNCTIONS = {
    "exp": Function(torch.exp, is_monotonic=True),
    "log": Function(torch.log, is_monotonic=True),
    "tanh": Function(torch.tanh, is_monotonic=True, mirror=np.negative),
    "sigmoid": Function(torch.sigmoid, is_monotonic=True),
    "erf": Function(torch.erf, is_monotonic=True, mirror=np.negative),
    "sin": Function(torch.sin, is_monotonic=False, mirror=np.negative),
    "cos": Function(torch.cos, is_monotonic=False, mirror=np.asarray),
}


class Worst(NamedTuple):
    ulps: float = 0
    argument: float = math.nan


@cache
def comparison() -> Callable[..., float]:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/ulp_sweep.so"
        flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-shared", "-fPIC"]
        subprocess.run(["clang-22", *flags, source, "-o", library], check=True)
        largest_error = ctypes.CDLL(library).largest_error
    pointer, double = ctypes.c_void_p, ctypes.c_double
    largest_error.argtypes = [pointer, pointer, ctypes.c_int64, double, pointer]
    largest_error.restype = double
    return largest_error


def worst_of(x: Singles, actual: Singles, exact: Doubles, so_far: Worst) -> Worst:
    """The arrays are contiguous, and of one length."""
    where = ctypes.c_int64()
    ulps = comparison()(
        actual.ctypes.data, exact.ctypes.data, len(x), so_far.ulps, ctypes.byref(where)
    )
    return Worst(ulps, float(x[where.value])) if ulps > so_far.ulps else so_far


def magnitudes(stride: int) -> Iterator[Singles]:
    """Every `stride`th float32 with no sign bit, in blocks that each ascend and end in any NaNs."""
    yield LANDMARKS
    offsets = np.arange(0, min(BLOCK * stride, 2**31), stride, np.uint32)
    for first in range(0, 2**31, BLOCK * stride):
        count = len(range(first, 2**31, stride))
        yield (offsets[:count] + np.uint32(first)).view(np.float32)


def reference(function: Function, x: Singles) -> Doubles:
    def exact(x: Singles) -> Doubles:
        return function.exact(torch.from_numpy(x).double()).numpy()

    # Most blocks lie where a function is flat in float64, or undefined.
    if function.is_monotonic:
        first, last = exact(x[[0, -1]]).tolist()
        if first == last or (math.isnan(first) and math.isnan(last)):
            return np.full(len(x), first)
    return exact(x)


def compile_function(name: str, target: str) -> braze.Executable:
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 17]>
        sweep (float[n] x) => (float[n] y) {{ y = {name.capitalize()}(x) }}""")
    return braze.compile(model, target=target)


def sweep(name: str, targets: Sequence[str], stride: int) -> dict[str, Worst]:
    """Checks all targets in one pass, so that the costly reference is computed only once."""
    function = FUNCTIONS[name]
    executables = {target: compile_function(name, target) for target in targets}
    worst = dict.fromkeys(targets, Worst())

    def check(x: Singles, exact: Doubles) -> None:
        for target, executable in executables.items():
            worst[target] = worst_of(x, executable.run({"x": x})["y"], exact, worst[target])

    for x in magnitudes(stride):
        exact, negated = reference(function, x), -x
        check(x, exact)
        check(negated, function.mirror(exact) if function.mirror else reference(function, negated))
    return worst


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=FUNCTIONS, help="may be repeated")
    parser.add_argument("--target", action="append", help="native by default; may be repeated")
    parser.add_argument("--stride", type=int, default=1, help="step between arguments' bits")
    args = parser.parse_args()
    if not 1 <= args.stride < 2**31:
        parser.error("--stride must be at least 1, and under 2^31")
    # A block is too small to share, and two pools of spinning threads would starve each other.
    torch.set_num_threads(1)
    braze.set_num_threads(1)

    failures = []
    for name in args.only or FUNCTIONS:
        try:
            results = sweep(name, args.target or ["native"], args.stride)
        except braze.Error as error:
            return str(error)
        for target, (ulps, argument) in results.items():
            place = f"{argument:.9g} ({argument.hex()})"
            print(f"{name:8} {target:10} {ulps:.3f} ULP at {place}", flush=True)
            if ulps > ALLOWED_ULPS:
                failures.append(f"{name} for {target}")
    return f"over {ALLOWED_ULPS} ULP: {', '.join(failures)}" if failures else None


if __name__ == "__main__":
    sys.exit(main())
