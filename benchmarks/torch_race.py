"""Races torch.compile(backend="braze"), with default options, against eager PyTorch and Inductor.

Each contender gets the same seed, and its third call must match eager's.
"""

import argparse
import logging
import sys
import warnings
from functools import partial

import torch
from record import Row, add_selection, record, shortfall, show, summary, table
from timing import take_turns
from torch_jobs import JOBS, OTHER_JOBS, Job, Step

CONTENDERS = {"Eager": None, "Inductor": "inductor", "braze": "braze"}


def checked_steps(name: str, job: Job) -> dict[str, Step]:
    steps, results = {}, {}
    for who, backend in CONTENDERS.items():
        torch.manual_seed(0)
        step = steps[who] = job(partial(torch.compile, backend=backend, disable=backend is None))
        results[who] = [[x.detach().double().clone() for x in step()] for _ in range(3)][-1]
        pairs = zip(results[who], results["Eager"], strict=True)
        error = max(float((got - want).norm() / want.norm()) for got, want in pairs)
        if not error < (3e-2 if "bfloat16" in name else 1e-3):
            sys.exit(f"{name}: {who} is wrong by {error:.1e}")
    return steps


def race(name: str, job: Job) -> tuple[float, Row]:
    torch.compiler.reset()
    seconds = take_turns(checked_steps(name, job))
    speed = min(seconds["Eager"], seconds["Inductor"]) / seconds["braze"]
    times = {who: f"{time * 1e3:.3f}" for who, time in seconds.items()}
    return speed, show({"Job": f"`{name}`", **times, "Speed": f"{speed:.2f}x"})


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, JOBS | OTHER_JOBS)
    parser.add_argument("--others", action="store_true", help="race a second set of jobs")
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed")
    parser.add_argument("--worst", type=float, default=0, help="fail below this worst speed")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    names = args.only or (OTHER_JOBS if args.others else JOBS)
    speeds, rows = zip(*(race(name, (JOBS | OTHER_JOBS)[name]) for name in names), strict=True)
    verdict = f"Against the faster peer, braze's speed is {summary(speeds)}."
    print(verdict)
    if args.record:
        record("other-jobs" if args.others else "jobs", verdict, table(rows))
    return shortfall(speeds, args.geomean, args.worst)


if __name__ == "__main__":
    sys.exit(main())
