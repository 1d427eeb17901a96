"""Measures what the default precision costs: the time of `exact` over that of `fast`.

Both results are checked first, a workload's against float64 and the model's against onnxruntime.
"""

import argparse
import logging
import statistics
import sys
import warnings
from functools import partial

import torch
from contenders import Problem
from model_cases import MODELS
from onnx_race import error_of
from record import Row, add_selection, record, show, table
from runtimes import Feed, Run, load_onnxruntime
from timing import keep_freed_memory, take_turns
from workloads import KINDS

import braze
from braze._compiler import Precision, Source

MODEL = "resnet"
KIND_OF = {name: kind for kind in ("fusion", "matrix") for name in KINDS[kind]}
NAMES = [*KIND_OF, MODEL]


def at_each_precision(model: Source) -> dict[str, Run]:
    def compiled(precision: Precision) -> Run:
        executable = braze.compile(model, precision=precision)
        return lambda feed: list(executable.run(feed).values())

    return {precision: compiled(precision) for precision in ("exact", "fast")}


def race(label: str, runs: dict[str, Run], feed: Feed) -> tuple[Row, float]:
    times = take_turns({precision: partial(run, feed) for precision, run in runs.items()})
    cost = times["exact"] / times["fast"]
    cells = {f"`{precision}`": f"{seconds * 1e6:.0f}" for precision, seconds in times.items()}
    return show({"Workload": label, **cells, "Cost": f"{cost:.2f}x"}), cost


@torch.no_grad()
def race_workload(name: str) -> list[tuple[Row, float]]:
    problem = Problem.of(name)
    runs = at_each_precision(problem.model)
    for run in runs.values():
        problem.check(run(problem.feed()))
    return [race(f"`{name}`", runs, problem.feed())]


def race_model(name: str) -> list[tuple[Row, float]]:
    model = MODELS[name]
    runs, reference = at_each_precision(model.fetch()), load_onnxruntime(model.fetch())
    results = []
    for case, make_feed in model.cases.items():
        feed = make_feed()
        if not all(error_of(run, reference, feed) <= model.tolerance for run in runs.values()):
            sys.exit(f"{model.title}, {case}: a result differs from onnxruntime's")
        results.append(race(f"{model.title}, {case}", runs, feed))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, NAMES)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_freed_memory()

    rows: list[Row] = []
    costs: dict[str, list[float]] = {}
    for name in args.only or NAMES:
        group = MODELS[name].title if name == MODEL else f"The {KIND_OF[name]} workloads"
        for row, cost in race_model(name) if name == MODEL else race_workload(name):
            rows.append(row)
            costs.setdefault(group, []).append(cost)
    verdict = "\n".join(
        f"- {group}: **{statistics.geometric_mean(each):.2f}x** as a geometric mean, "
        f"and {max(each):.2f}x at most."
        for group, each in costs.items()
    )
    print(verdict)
    if args.record:
        record("precision", verdict, table(rows))


if __name__ == "__main__":
    main()
