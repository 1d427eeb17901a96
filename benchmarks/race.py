"""Races braze against eager PyTorch, Inductor, onnxruntime and XLA on the same workloads.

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
from timing import Call, keep_freed_memory, take_turns
from torch._inductor.cpu_vec_isa import pick_vec_isa

from braze._workloads import WORKLOADS, to_onnx

PEERS = ("eager", "inductor", "onnxruntime", "xla")

Times = dict[str, float]


@torch.no_grad()
def race(name: str) -> Times:
    """Prints one workload's times and returns them. A contender that fails has none."""
    workload = WORKLOADS[name]
    torch.manual_seed(0)
    function, inputs = workload.make()
    model = to_onnx(function, inputs, workload.dynamic)
    problem = Problem(name, function, inputs, workload.dynamic, model)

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
    if workload.kind == "fusion":
        calls["copy"] = copy_of_same_bytes(problem)

    times = take_turns(calls)
    columns = (f"{who}={seconds * 1e6:.0f}" for who, seconds in times.items())
    print(f"{name:26}", *columns, "|", "; ".join(notes), flush=True)
    return times


def speedups(rows: Sequence[Times], who: str) -> list[float]:
    """For each workload, its rival's time over that of `who`; empty unless it ran all."""
    if any(who not in times for times in rows):
        return []
    rivals = ("inductor",) if who == "braze-torch" else PEERS
    return [min(times[peer] for peer in rivals if peer in times) / times[who] for times in rows]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--kind", choices=["fusion", "matrix"], default="fusion")
    which.add_argument("--only", metavar="NAME,...", type=lambda names: names.split(","))
    parser.add_argument("--judge", choices=["braze", "braze-torch"], default="braze")
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed-up")
    parser.add_argument("--worst", type=float, default=0, help="fail below this worst speed-up")
    args = parser.parse_args()
    if unknown := [name for name in args.only or () if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; try {', '.join(WORKLOADS)}")
    return args


def main() -> str | None:
    args = parse_arguments()
    names = args.only or [name for name in WORKLOADS if WORKLOADS[name].kind == args.kind]
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_freed_memory()

    with tempfile.TemporaryDirectory() as scratch:
        # Empty caches, so that compile times are real.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        os.environ["BRAZE_CACHE_DIR"] = f"{scratch}/braze"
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
    if statistics.geometric_mean(ratios) < args.geomean:
        return f"the geometric mean is below {args.geomean}x"
    if min(ratios) < args.worst:
        return f"the worst workload is below {args.worst}x"
    return None


if __name__ == "__main__":
    sys.exit(main())
