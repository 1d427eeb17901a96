"""Measures what tuning gains over the default schedules, and over a random search of equal budget.

Each search starts from empty records. Its result is checked, and timed in turns with the default.
"""

import argparse
import logging
import pickle
import statistics
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from contenders import Problem, tuned
from model_cases import model_file, sentences
from record import Row, add_selection, record, show, summary, table
from runtimes import Feed
from timing import block_median, keep_freed_memory
from workloads import WORKLOADS

import braze
from braze._compiler import Source

WORKLOAD_SECONDS, MINILM_SECONDS = 3, 30
PAIRS = 15

Check = Callable[[object], None]


def speed(rival: braze.Executable, default: braze.Executable, feed: Feed, check: Check) -> float:
    """The median over pairs of blocks, since a machine's pace can shift by more than any gain."""
    if pickle.dumps(rival) == pickle.dumps(default):
        return 1
    check(list(rival.run(feed).values()))
    calls = [partial(executable.run, feed) for executable in (default, rival)]
    return statistics.median(block_median(calls[0]) / block_median(calls[1]) for _ in range(PAIRS))


def race(
    name: str, model: Source, feed: Feed, seconds: float, check: Check
) -> tuple[Row, float, float]:
    """A row, and the speeds after each search."""
    default = braze.compile(model, records="")
    blind, learnt = (
        speed(tuned(model, feed, seconds, is_random), default, feed, check)
        for is_random in (True, False)
    )
    row = {
        "Workload": name,
        "Random": f"{blind:.2f}x",
        "Tuned": f"{learnt:.2f}x",
    }
    return show(row), blind, learnt


@torch.no_grad()
def race_workload(name: str) -> tuple[Row, float, float]:
    problem = Problem.of(name)
    return race(f"`{name}`", problem.model, problem.feed(), WORKLOAD_SECONDS, problem.check)


def race_minilm() -> tuple[Row, float, float]:
    model, feed = model_file("minilm"), sentences(1, 128)
    expected = list(braze.compile(model, records="").run(feed).values())
    check = partial(np.testing.assert_allclose, desired=expected, atol=1e-4)
    return race("MiniLM, 1 x 128", model, feed, MINILM_SECONDS, check)


def main() -> None:
    names = [*WORKLOADS, "minilm"]
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, names)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_freed_memory()

    results = [
        race_minilm() if name == "minilm" else race_workload(name) for name in args.only or names
    ]
    rows, blind, learnt = zip(*results, strict=True)
    chance = statistics.geometric_mean(blind)
    verdict = f"Tuning gives {summary(learnt)}. The random search gives {chance:.2f}x."
    print(verdict)
    if args.record:
        record("tuning", verdict, table(rows))


if __name__ == "__main__":
    main()
