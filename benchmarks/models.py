"""Races whole models, with their published weights, against onnxruntime and OpenVINO.

Each model is compiled once for all its sizes. Every result is checked against onnxruntime's before
it is timed: the error is the largest difference in an output, over that output's largest value.
A speed is against the faster peer, and above 1 means that braze is faster.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from dynamic_models import DYNAMIC
from memory import forget_peak, in_fresh_process, peak_resident_mib
from model_cases import MODELS, Model
from onnx_race import WrongResult, load_peers, race
from published_models import PUBLISHED
from quantised_models import QUANTISED
from record import Row, add_selection, record, shortfall, show, table
from runtimes import Run, load_braze, load_onnxruntime
from timing import keep_freed_memory

# By the name of their block in the docs.
SUITES = {"models": MODELS, "published": PUBLISHED, "quantised": QUANTISED, "dynamic": DYNAMIC}


def compile_cost(model: Path, artifact: Path, target: str) -> tuple[float, float]:
    """Seconds and peak MiB."""
    import braze  # Here, to keep it out of the process that measures onnxruntime.

    start = time.perf_counter()
    braze.compile(model, target=target).save(artifact)
    return time.perf_counter() - start, peak_resident_mib()


def peaks_mib(load: Callable[[Path], Run], file: Path, model: Model) -> tuple[float, float]:
    """The peak over loading the model and running each case twice, and over the runs alone."""
    run = load(file)
    loading = peak_resident_mib()
    forget_peak()
    for make_feed in model.cases.values():
        feed = make_feed()
        run(feed)
        run(feed)
    running = peak_resident_mib()
    return max(loading, running), running


def measure_costs(model: Model, artifact: Path, target: str) -> Row:
    """Also leaves the compiled model in `artifact`."""
    file = model.fetch()
    seconds, compiling = in_fresh_process(compile_cost, file, artifact, target)
    ours, _ = in_fresh_process(peaks_mib, load_braze, artifact, model)
    theirs, once_loaded = in_fresh_process(peaks_mib, load_onnxruntime, file, model)
    return {
        "Model": model.title,
        "Compile (s)": f"{seconds:.1f}",
        "Compile (MiB)": f"{compiling:.0f}",
        "braze (MiB)": f"{ours:.0f}",
        "onnxruntime (MiB)": f"{theirs:.0f}",
        "onnxruntime, once loaded (MiB)": f"{once_loaded:.0f}",
    }


def race_cases(model: Model, artifact: Path) -> tuple[list[Row], list[float]]:
    """A row of the table and a speed for each case."""
    ours = load_braze(artifact)
    peers = load_peers(model.fetch(), is_quantised=model in QUANTISED.values())
    rows, speeds = [], []
    for case, make_feed in model.cases.items():
        label = f"{model.title}, {case}"
        try:
            result = race(
                ours, peers, make_feed(), model.tolerance, chaotic_outputs=model.chaotic_outputs
            )
        except WrongResult as error:
            sys.exit(f"{label}: {error}")
        times = {f"{who} (ms)": f"{seconds * 1e3:.3f}" for who, seconds in result.seconds.items()}
        speeds.append(result.speed())
        row = {"Model": label, "Error": f"{result.error:.1e}", **times}
        rows.append(show(row | {"Speed": f"{speeds[-1]:.2f}x"}))
    return rows, speeds


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    add_selection(parser, MODELS | PUBLISHED | QUANTISED | DYNAMIC)
    parser.add_argument("--target", default="native")
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed")
    parser.add_argument("--worst", type=float, default=0, help="fail below this speed in any case")
    args = parser.parse_args()
    suite = SUITES[args.suite]
    if unknown := set(args.only or ()) - suite.keys():
        parser.error(f"{args.suite} has no {', '.join(sorted(unknown))}; try {', '.join(suite)}")
    keep_freed_memory()

    costs, rows, speeds = [], [], []
    for name in args.only or suite:
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder, f"{name}.so")
            costs.append(show(measure_costs(suite[name], artifact, args.target)))
            own_rows, own_speeds = race_cases(suite[name], artifact)
        rows += own_rows
        speeds.append(own_speeds)

    # Each model counts once, however many sizes it is run at.
    means, worst = list(map(statistics.geometric_mean, speeds)), min(map(min, speeds))
    verdict = (
        f"braze's speed is **{statistics.geometric_mean(means):.2f}x** as a geometric mean of"
        f" the models, and {worst:.2f}x at worst."
    )
    print(verdict)
    if args.record:
        record(args.suite, verdict, table(rows))
        record(f"{args.suite}-costs", table(costs))
    return shortfall(means, args.geomean, 0) or shortfall([worst], 0, args.worst)


if __name__ == "__main__":
    sys.exit(main())
