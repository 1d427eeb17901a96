"""Races braze against eager PyTorch, Inductor, onnxruntime, OpenVINO and XLA on the same workloads.

Every contender's result is checked against eager float64 before it is timed. braze compiles the
ONNX export with symbolic dimensions, and is compared with the fastest peer on each workload;
`braze-torch` goes through torch.compile, and is compared with Inductor.
Times are in microseconds; `copy` only streams the bytes that the workload must touch.
"""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence

import torch
from contenders import Problem, contenders, copy_of_same_bytes
from record import Row, add_selection, record, shortfall, summary, table
from timing import Call, keep_freed_memory, take_turns
from torch._inductor.cpu_vec_isa import pick_vec_isa
from workloads import KINDS, WORKLOADS

# The peers, and their column headings in the docs.
PEERS = {
    "eager": "Eager",
    "inductor": "Inductor",
    "onnxruntime": "onnxruntime",
    "openvino": "OpenVINO",
    "xla": "XLA",
}

Times = dict[str, float]


@torch.no_grad()
def race(name: str) -> Times:
    """Prints one workload's times and returns them. A contender that fails has none."""
    problem = Problem.of(name)

    calls: dict[str, Call] = {}
    notes = []
    for who, prepare in contenders(name).items():
        try:
            start = time.perf_counter()
            call = prepare(problem)
            results = call()
            if who in ("inductor", "braze", "braze-torch"):
                notes.append(f"{who} ready in {time.perf_counter() - start:.2f} s")
            problem.check(results)
            calls[who] = call
        except Exception as error:
            notes.append(f"{who} FAILED: {' '.join(str(error).split())[:120]}")
    if name not in KINDS["matrix"]:
        calls["copy"] = copy_of_same_bytes(problem)

    times = take_turns(calls)
    columns = (f"{who}={seconds * 1e6:.0f}" for who, seconds in times.items())
    print(f"{name:26}", *columns, "|", "; ".join(notes), flush=True)
    return times


def rivals_of(who: str) -> list[str]:
    return ["inductor"] if who == "braze-torch" else list(PEERS)


def speedups(rows: Sequence[Times], who: str) -> list[float]:
    """For each workload, its rival's time over that of `who`; empty unless it ran all."""
    if any(who not in times for times in rows):
        return []
    rivals = rivals_of(who)
    return [min(times[peer] for peer in rivals if peer in times) / times[who] for times in rows]


def record_race(kind: str, who: str, results: dict[str, Times]) -> None:
    is_aot = who == "braze"
    headings = {peer: PEERS[peer] for peer in rivals_of(who)} | {who: "braze"}
    if is_aot:
        headings["copy"] = "`copy`"
    speeds = speedups(list(results.values()), who)
    rows: list[Row] = [
        {
            "Workload": f"`{name}`",
            **{title: f"{times[key] * 1e6:.0f}" for key, title in headings.items() if key in times},
            "Speed": f"{speed:.2f}x",
        }
        for (name, times), speed in zip(results.items(), speeds, strict=True)
    ]
    rival = "the fastest peer on each" if is_aot else "Inductor"
    verdict = f"Against {rival}, braze's speed is {summary(speeds)}."
    record(kind if is_aot else f"{kind}-torch", verdict, table(rows))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=KINDS, default="fusion")
    add_selection(parser, WORKLOADS)
    parser.add_argument("--judge", choices=["braze", "braze-torch"], default="braze")
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed-up")
    parser.add_argument("--worst", type=float, default=0, help="fail below this worst speed-up")
    return parser.parse_args()


def main() -> str | None:
    args = parse_arguments()
    names = args.only or list(KINDS[args.kind])
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_freed_memory()

    with tempfile.TemporaryDirectory() as scratch:
        # Empty caches, so that compile times are real.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        if not pick_vec_isa():
            return "Inductor found no vector instructions, and would race scalar code"
        rows = [race(name) for name in names]

    for who in (*PEERS, "copy", "braze", "braze-torch"):
        if ratios := speedups(rows, who):
            mean = statistics.geometric_mean(ratios)
            rival = "Inductor" if who == "braze-torch" else "the fastest peer"
            print(f"{who} against {rival}: geomean {mean:.2f}x, worst {min(ratios):.2f}x")

    ratios = speedups(rows, args.judge)
    if not ratios:
        return f"{args.judge} did not run every workload correctly"
    if args.record:
        for who in ("braze", "braze-torch"):
            if not speedups(rows, who):
                return f"{who} did not run every workload correctly, so it is not recorded"
            record_race(args.kind, who, dict(zip(names, rows, strict=True)))
    return shortfall(ratios, args.geomean, args.worst)


if __name__ == "__main__":
    sys.exit(main())
