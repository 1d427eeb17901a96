"""Measures how a run's speed grows with this machine's cores, and simulates machines with more.

A speed-up is over one thread. Every count of threads must give the same bits.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from model_cases import MODELS, Model, batches
from record import Row, add_selection, record, show, table
from runtimes import Feed
from simulation import Launch, simulate
from timing import keep_freed_memory, take_turns

import braze
from braze import _native

SIMULATED_CORES = (2, 8, 16, 64)
# A model, and the cases to run it on.
CASES = {
    "minilm": MODELS["minilm"]._replace(cases=batches((1, 128), (8, 64))),
    "resnet": MODELS["resnet"],
    "gpt2": MODELS["gpt2"]._replace(
        cases={name: make for name, make in MODELS["gpt2"].cases.items() if "512" in name}
    ),
}


def measured(executable: braze.Executable, feed: Feed) -> Row:
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})

    def run_on(threads: int) -> list[np.ndarray]:
        braze.set_num_threads(threads)
        return list(executable.run(feed).values())

    alone = run_on(1)
    for threads in (*counts, *SIMULATED_CORES):
        if not all(map(np.array_equal, alone, run_on(threads))):
            sys.exit(f"{threads} threads give other bits than one")
    seconds = take_turns({str(threads): partial(run_on, threads) for threads in counts})
    speeds = {f"Measured, {n}": f"{seconds['1'] / seconds[str(n)]:.2f}x" for n in counts[1:]}
    return {"One thread (ms)": f"{seconds['1'] * 1e3:.1f}"} | speeds


def print_limits(executable: braze.Executable, launches: Sequence[Launch], cores: int) -> None:
    """The kernels that leave the cores idle for longest, if each launch ran alone."""
    idle: Counter[str] = Counter()
    for launch in launches:
        alone = simulate([launch._replace(after=[], first_free=0)], cores)
        kernel = (executable.kernels or ())[launch.number].name
        idle[f"{kernel} in {launch.shares} shares"] += alone - sum(launch.seconds) / cores
    print(
        *(f"    {seconds * 1e6:6.0f} us  {what}" for what, seconds in idle.most_common(8)), sep="\n"
    )


def simulated(executable: braze.Executable, feed: Feed, explained_cores: int | None) -> Row:
    artifact = executable._artifact()
    host, alone = _native.time_tasks(artifact, feed, 1)
    serial = host + sum(sum(Launch(*fields).seconds) for fields in alone)
    row = {}
    for cores in SIMULATED_CORES:
        host, timed = _native.time_tasks(artifact, feed, cores)
        launches = [Launch(*fields) for fields in timed]
        row[f"Simulated, {cores}"] = f"{serial / (host + simulate(launches, cores)):.1f}x"
        if cores == explained_cores:
            work = sum(sum(launch.seconds) for launch in launches)
            print(f"  cut for {cores} cores, the work grows {work / serial:.2f} times")
            print_limits(executable, launches, cores)
    return row


def rows_of(model: Model, explained_cores: int | None) -> list[Row]:
    executable = braze.compile(model.fetch())
    return [
        show(
            {"Model": f"{model.title}, {case}"}
            | measured(executable, make_feed())
            | simulated(executable, make_feed(), explained_cores)
        )
        for case, make_feed in model.cases.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, CASES)
    parser.add_argument(
        "--limits", type=int, choices=SIMULATED_CORES, help="list what keeps this many cores idle"
    )
    args = parser.parse_args()
    keep_freed_memory()
    rows = [row for name in args.only or CASES for row in rows_of(CASES[name], args.limits)]
    if args.record:
        record("cores", table(rows))


if __name__ == "__main__":
    main()
