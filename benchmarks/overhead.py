"""Measures what braze costs besides its kernels: compiling a workload, and starting a run.

A compile goes from ONNX bytes to a loaded executable. The run adds four elements, with their count
symbolic, through `braze_run` from C and through `Executable.run` from Python.
"""

import argparse
import statistics
import subprocess
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from record import record, show, table
from workloads import KINDS

import braze
from braze.gpu_check.workload import Workload, to_onnx

COMPILES = 3
# One run is too short for the clock, so runs are timed in batches.
BATCHES, RUNS = 201, 1000

ADD = """
<ir_version: 10, opset_import: ["": 17]>
add (float[n] x) => (float[n] y) { y = Add(x, x) }
"""


def compile_seconds(workload: Workload) -> float:
    model = to_onnx(*workload.make(), workload.dynamic)
    times = timeit.repeat(partial(braze.compile, model), repeat=COMPILES, number=1)
    return statistics.median(times)


def runs_from_c(add: braze.Executable) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".c"), f"{folder}/overhead"
        libraries, artifact = braze.library_dir(), f"{folder}/add.so"
        flags = ["-O2", f"-I{braze.include_dir()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
        subprocess.run(["clang-22", *flags, source, "-lbraze_rt", "-o", program], check=True)
        add.save(artifact)
        output = subprocess.check_output([program, artifact, str(BATCHES), str(RUNS)])
    return [float(line) for line in output.split()]


def runs_from_python(add: braze.Executable) -> list[float]:
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(add.run({"x": x})["y"], x + x)
    timer = timeit.Timer('add.run({"x": x})', globals={"add": add, "x": x})
    return [seconds / RUNS for seconds in timer.repeat(BATCHES, RUNS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="rewrite the docs' table")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    add = braze.compile(onnx.parser.parse_model(ADD))
    from_c, from_python = (statistics.median(runs(add)) for runs in (runs_from_c, runs_from_python))
    compiles = [compile_seconds(each) for each in KINDS["fusion"].values()]
    costs = {
        "Compile, median workload": f"{statistics.median(compiles) * 1e3:.0f} ms",
        "Compile, slowest workload": f"{max(compiles) * 1e3:.0f} ms",
        "Run from C": f"{from_c * 1e9:.0f} ns",
        "Run from Python": f"{from_python * 1e9:.0f} ns",
    }
    rows = [show({"Cost": cost, "Time": time}) for cost, time in costs.items()]
    if args.record:
        record("overhead", table(rows))


if __name__ == "__main__":
    main()
