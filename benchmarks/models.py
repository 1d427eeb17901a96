"""Races whole models, with their published weights, against onnxruntime and OpenVINO.

Each model is compiled once for all its sizes. Every result is checked against onnxruntime's before
it is timed: the error is the largest difference in an output, over that output's largest value.
A speed above 1 means that braze is faster.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from memory import forget_peak, in_fresh_process, peak_resident_mib
from model_cases import MODELS, model_file
from record import Row, add_selection, record, show, table
from runtimes import HAS_OPENVINO, Feed, Run, load_braze, load_onnxruntime, load_openvino
from timing import Call, keep_freed_memory, take_turns

TOLERANCE = 1e-4


def compile_cost(model: Path, artifact: Path, target: str) -> tuple[float, float]:
    """Seconds and peak MiB."""
    import braze  # Here, to keep it out of the process that measures onnxruntime.

    start = time.perf_counter()
    braze.compile(model, target=target).save(artifact)
    return time.perf_counter() - start, peak_resident_mib()


def peaks_mib(load: Callable[[Path], Run], file: Path, name: str) -> tuple[float, float]:
    """The peak over loading the model and running each case twice, and over the runs alone."""
    run = load(file)
    loading = peak_resident_mib()
    forget_peak()
    for make_feed in MODELS[name].cases.values():
        feed = make_feed()
        run(feed)
        run(feed)
    running = peak_resident_mib()
    return max(loading, running), running


def measure_costs(name: str, artifact: Path, target: str) -> Row:
    """Also leaves the compiled model in `artifact`."""
    model = model_file(name)
    seconds, compiling = in_fresh_process(compile_cost, model, artifact, target)
    ours, _ = in_fresh_process(peaks_mib, load_braze, artifact, name)
    theirs, once_loaded = in_fresh_process(peaks_mib, load_onnxruntime, model, name)
    return {
        "Model": MODELS[name].title,
        "Compile (s)": f"{seconds:.1f}",
        "Compile (MiB)": f"{compiling:.0f}",
        "braze (MiB)": f"{ours:.0f}",
        "onnxruntime (MiB)": f"{theirs:.0f}",
        "onnxruntime, once loaded (MiB)": f"{once_loaded:.0f}",
    }


def error_of(run: Run, reference: Run, feed: Feed) -> float:
    errors = [
        np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf
        for got, want in zip(run(feed), reference(feed), strict=True)
    ]
    return float(np.max(errors))


def race(label: str, runs: dict[str, Run], feed: Feed) -> tuple[Row, float]:
    """A row of the table, and braze's speed beside onnxruntime's."""
    error = error_of(runs["braze"], runs["onnxruntime"], feed)
    if not error <= TOLERANCE:
        sys.exit(f"{label}: braze's error of {error:.1e} is not within {TOLERANCE}")
    calls: dict[str, Call] = {who: partial(run, feed) for who, run in runs.items()}
    if "OpenVINO" in runs:
        theirs = error_of(runs["OpenVINO"], runs["onnxruntime"], feed)
        if not theirs <= TOLERANCE:
            print(f"{label}: OpenVINO is not timed, because its error is {theirs:.1e}")
            del calls["OpenVINO"]

    times = take_turns(calls)
    row = {"Model": label, "Error": f"{error:.1e}"}
    row |= {f"{who} (ms)": f"{seconds * 1e3:.2f}" for who, seconds in times.items()}
    speed = times["onnxruntime"] / times["braze"]
    row["Speed"] = f"{speed:.2f}x"
    if "OpenVINO" in times:
        row["Against OpenVINO"] = f"{times['OpenVINO'] / times['braze']:.2f}x"
    return show(row), speed


def race_cases(name: str, artifact: Path) -> list[tuple[Row, float]]:
    model, (title, cases) = model_file(name), MODELS[name]
    runs = {"braze": load_braze(artifact), "onnxruntime": load_onnxruntime(model)}
    if HAS_OPENVINO:
        runs["OpenVINO"] = load_openvino(model)
    return [race(f"{title}, {case}", runs, make_feed()) for case, make_feed in cases.items()]


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, MODELS)
    parser.add_argument("--target", default="native")
    parser.add_argument("--worst", type=float, default=0, help="fail below this speed in any case")
    args = parser.parse_args()
    keep_freed_memory()

    costs, results = [], []
    for name in args.only or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder, f"{name}.so")
            costs.append(show(measure_costs(name, artifact, args.target)))
            results += race_cases(name, artifact)

    if args.record:
        record("models", table([row for row, _ in results]))
        record("model-costs", table(costs))
    slow = [row["Model"] for row, speed in results if speed < args.worst]
    return f"below {args.worst}x: {'; '.join(slow)}" if slow else None


if __name__ == "__main__":
    sys.exit(main())
