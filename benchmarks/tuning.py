"""Measures what tuning gains over the default schedules, and over a random search of equal budget.

Each search starts from empty records. The three executables are then checked, and timed in turns.
"""

import argparse
import logging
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
from timing import keep_freed_memory, take_turns

import braze
from braze._compiler import Source
from braze._workloads import WORKLOADS

WORKLOAD_SECONDS, MINILM_SECONDS = 3, 30


def race(
    name: str, model: Source, feed: Feed, seconds: float, check: Callable[[object], None]
) -> tuple[Row, float, float]:
    """A row, and the speeds after each search."""
    executables = {
        "Default": braze.compile(model, records=""),
        "Random": tuned(model, feed, seconds, is_random=True),
        "Tuned": tuned(model, feed, seconds),
    }
    # One that the search left as it was would only measure the noise.
    distinct = {executable.__reduce__()[1]: executable for executable in executables.values()}
    for executable in distinct.values():
        check(list(executable.run(feed).values()))
    calls = {
        str(i): partial(executable.run, feed) for i, executable in enumerate(distinct.values())
    }
    by_artifact = dict(zip(distinct, take_turns(calls).values(), strict=True))
    times = {
        who: by_artifact[executable.__reduce__()[1]] for who, executable in executables.items()
    }
    blind, learnt = (times["Default"] / times[who] for who in ("Random", "Tuned"))
    row = {
        "Workload": name,
        "Default (us)": f"{times['Default'] * 1e6:.0f}",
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
