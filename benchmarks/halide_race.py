"""Races braze's schedules against Halide's autoschedulers, on the same fusion groups.

Halide compiles for the measured sizes, and braze with symbolic dimensions. Every result is checked
against eager float64 before it is timed. Times are in microseconds.
"""

import argparse
import logging
import sys
import warnings
from collections.abc import Callable
from functools import partial

import torch
from contenders import Problem, through_braze, tuned
from halide_autoschedule import AUTOSCHEDULERS, autoscheduled
from record import Row, add_selection, record, show, summary, table
from timing import Call, keep_freed_memory, take_turns
from workloads import KINDS, WORKLOADS

Times = dict[str, float]
Contender = Callable[[Problem], Call]


def through_halide(autoscheduler: str, problem: Problem) -> Call:
    return autoscheduled(autoscheduler, problem.model, list(problem.feed().values()))


def through_tuned(problem: Problem) -> Call:
    feed = problem.feed()
    executable = tuned(problem.model, feed, seconds=3)
    return lambda: list(executable.run(feed).values())


PEERS: dict[str, Contender] = {name: partial(through_halide, name) for name in AUTOSCHEDULERS}
# braze's contenders, and the column that compares each with the best peer.
OURS: dict[str, tuple[Contender, str]] = {
    "braze": (through_braze, "Speed"),
    "tuned braze": (through_tuned, "Speed, tuned"),
}


@torch.no_grad()
def race(name: str) -> Times:
    """A peer that fails has no time. A failure of braze's ends the race."""
    problem = Problem.of(name)

    def checked(prepare: Contender) -> Call:
        call = prepare(problem)
        problem.check(call())
        return call

    calls = {who: checked(prepare) for who, (prepare, _) in OURS.items()}
    for who, prepare in PEERS.items():
        try:
            calls[who] = checked(prepare)
        except Exception as error:
            print(f"{name}: {who} FAILED: {' '.join(str(error).split())[:160]}", flush=True)
    return take_turns(calls)


def speed(times: Times, who: str) -> float | None:
    return min((times[peer] / times[who] for peer in PEERS if peer in times), default=None)


def describe(name: str, times: Times) -> Row:
    row = {"Workload": f"`{name}`"}
    for who in (*PEERS, *OURS):
        row[who] = f"{times[who] * 1e6:.0f}" if who in times else "-"
    for who, (_, heading) in OURS.items():
        row[heading] = f"{ratio:.2f}x" if (ratio := speed(times, who)) else "-"
    return row


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, WORKLOADS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_freed_memory()

    results, rows = [], []
    for name in args.only or KINDS["fusion"]:
        results.append(race(name))
        rows.append(show(describe(name, results[-1])))

    verdicts = []
    for who in OURS:
        speeds = [ratio for times in results if (ratio := speed(times, who))]
        if not speeds:
            return "no autoscheduler ran any workload correctly"
        verdicts.append(f"Against the best autoscheduler on each, {who} runs at {summary(speeds)}.")
    print(*verdicts, sep="\n")
    if args.record:
        record("halide", *verdicts, table(rows))
    return None


if __name__ == "__main__":
    sys.exit(main())
