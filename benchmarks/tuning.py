"""Measures what tuning gains on the published models, beside a random search of equal budget.

Each search starts from empty records, and tunes for one size. Its result is then checked, and timed
in turns with the default, in a run of its own.
"""

import argparse
import pickle
import statistics
import sys
from functools import partial

import numpy as np
from contenders import tuned
from model_cases import Model
from published_models import PUBLISHED
from record import Row, add_selection, record, show, summary, table
from runtimes import Feed
from timing import block_median, keep_freed_memory

import braze

PAIRS = 9


def speed(
    rival: braze.Executable, default: braze.Executable, feed: Feed, tolerance: float
) -> float:
    """The median over pairs of blocks, since a machine's pace can shift by more than any gain."""
    if pickle.dumps(rival) == pickle.dumps(default):
        return 1
    for got, want in zip(rival.run(feed).values(), default.run(feed).values(), strict=True):
        if np.abs(got - want).max() > tolerance * np.abs(want).max():
            sys.exit("a tuned model gives a wrong result")
    calls = [partial(executable.run, feed) for executable in (default, rival)]
    return statistics.median(block_median(calls[0]) / block_median(calls[1]) for _ in range(PAIRS))


def race(model: Model, seconds: float, searches: list[str]) -> tuple[Row, dict[str, float]]:
    """A row, and the speed after each search."""
    case, make_feed = next(iter(model.cases.items()))
    file, feed = model.fetch(), make_feed()
    default = braze.compile(file, records="")
    speeds = {
        search: speed(
            tuned(file, feed, seconds, search == "Random"), default, feed, model.tolerance
        )
        for search in searches
    }
    cells = {search: f"{gain:.2f}x" for search, gain in speeds.items()}
    return show({"Model": f"{model.title}, {case}"} | cells), speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, PUBLISHED)
    parser.add_argument("--seconds", type=float, default=60, help="the budget of each search")
    parser.add_argument("--no-random", action="store_true", help="leave out the random search")
    args = parser.parse_args()
    keep_freed_memory()

    searches = ["Tuned"] if args.no_random else ["Random", "Tuned"]
    results = [race(PUBLISHED[name], args.seconds, searches) for name in args.only or PUBLISHED]
    rows, speeds = zip(*results, strict=True)
    verdict = f"In {args.seconds:g} s, tuning gives {summary([each['Tuned'] for each in speeds])}."
    if not args.no_random:
        chance = statistics.geometric_mean(each["Random"] for each in speeds)
        verdict += f" The random search gives {chance:.2f}x."
    print(verdict)
    if args.record:
        record("tuning", verdict, table(rows))


if __name__ == "__main__":
    main()
