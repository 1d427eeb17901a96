"""Races the fusion workloads on a CUDA card, against eager PyTorch, Inductor and a copy.

Each workload is enlarged past the L2 cache. This needs only braze and a CUDA build of PyTorch.
The exit status is 1 if one of braze's results is wrong. Speed does not change it.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from timing import Call, take_turns
from torch import Tensor

import braze
from braze.gpu_check.accuracy import require_right
from braze.gpu_check.cases import WORKLOAD_DTYPES, Case
from braze.gpu_check.command import describe_card
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS
from braze.gpu_check.parts import brief, compile_all
from braze.gpu_check.values import occupy_stream
from braze.gpu_check.workload import as_tuple, by_name

# The targets, which are set for an H100.
COPY_SHARE_TARGET = 0.85
INDUCTOR_TARGET = 1.2

# The bytes that a workload touches, over the size of the L2 cache.
ENLARGEMENT = 8

ROUNDS = 5
BLOCK_CALLS = 20

CASES = [
    Case(name if Case(name).symbols else f"{name}_batched", dtype)
    for dtype in WORKLOAD_DTYPES
    for name in FUSION_WORKLOADS
]

# These normalise by statistics of the whole batch, which no cache holds from one pass to the next.
READ_TWICE = ("rms_norm_leading_axes", "batch_norm_relu")

HEADING = (
    f"{'':36}{'MB':>6}{'braze us':>10}{'eager us':>10}{'inductor us':>13}"
    f"{'GB/s':>7}{'of copy':>9}{'x eager':>9}{'x inductor':>12}"
)


@dataclass(frozen=True)
class Result:
    case: Case
    bytes_moved: int
    seconds: dict[str, float]
    """The times of braze, eager, the copy and Inductor. If Inductor's is missing, see `note`."""
    note: str = ""

    def speed_over(self, who: str) -> float:
        return self.seconds.get(who, math.nan) / self.seconds["braze"]

    def __str__(self) -> str:
        ours, eager, inductor = (
            self.seconds.get(who, math.nan) * 1e6 for who in ("braze", "eager", "inductor")
        )
        return (
            f"{self.case!s:36}{self.bytes_moved / 1e6:6.0f}{ours:10.1f}{eager:10.1f}"
            f"{inductor:13.1f}{self.bytes_moved / ours / 1e3:7.0f}{self.speed_over('copy'):9.0%}"
            f"{self.speed_over('eager'):9.2f}{self.speed_over('inductor'):12.2f}  {self.note}"
        ).rstrip()


def block_seconds(call: Call) -> float:
    """The card's time for one call. The block is queued before it starts, to leave Python out."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    occupy_stream()
    call()
    start.record()
    for _ in range(BLOCK_CALLS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / BLOCK_CALLS


def bytes_touched(case: Case, inputs: Sequence[Tensor]) -> int:
    return sum(x.nbytes for x in (*inputs, *as_tuple(case.function(*inputs))))


def enlarged_inputs(case: Case, cache_bytes: int) -> list[Tensor]:
    """Inputs on the card that overflow its cache. Only the outermost symbolic size grows."""
    symbol = case.symbols[0]
    one, two = (bytes_touched(case, case.inputs({symbol: n})) for n in (1, 2))
    size = math.ceil(ENLARGEMENT * cache_bytes / (two - one))
    return [x.cuda() for x in case.inputs({symbol: size}, on_card=True)]


def through_inductor(case: Case, inputs: Sequence[Tensor]) -> Call:
    """Compiles with Inductor, with the same sizes symbolic as for braze."""
    torch.compiler.reset()
    for x, axes in zip(inputs, case.dynamic, strict=True):
        for axis in axes:
            torch._dynamo.maybe_mark_dynamic(x, axis)
    return partial(torch.compile(case.function, fullgraph=True, backend="inductor"), *inputs)


@torch.no_grad()
def race(
    case: Case, executable: braze.Executable, cache_bytes: int, *, with_inductor: bool
) -> Result:
    """Raises if braze's results are wrong. Inductor is left out if its own are."""
    inputs = enlarged_inputs(case, cache_bytes)
    expected = case.expected(inputs)
    out = {
        spec.name: exact.new_full(exact.shape, torch.nan, dtype=getattr(torch, spec.dtype)).cuda()
        for spec, exact in zip(executable.outputs, expected, strict=True)
    }
    torch.cuda.empty_cache()  # braze's working memory does not come from PyTorch.
    calls: dict[str, Call] = {
        "braze": partial(executable.run, by_name(inputs), out=out, wait_for_faults=False),
        "eager": partial(case.function, *inputs),
    }
    calls["braze"]()
    executable.synchronize()
    require_right(case, out.values(), expected)

    note = "" if with_inductor else "no time left for Inductor"
    if with_inductor:
        try:
            inductor = through_inductor(case, inputs)
            require_right(case, as_tuple(inductor()), expected)
            calls["inductor"] = inductor
        except Exception as error:
            note = f"Inductor failed: {brief(error)}"

    bytes_moved = sum(x.nbytes for x in (*inputs, *out.values()))
    if case.name in READ_TWICE:
        bytes_moved += inputs[0].nbytes
    source = torch.randn(bytes_moved // 8, device=inputs[0].device)
    calls["copy"] = partial(torch.empty_like(source).copy_, source)
    seconds = take_turns(calls, block_seconds, ROUNDS, statistics.median)
    return Result(case, bytes_moved, seconds, note)


def summary(results: Sequence[Result]) -> Iterator[str]:
    """For each dtype, where braze stands against the targets."""
    for dtype in WORKLOAD_DTYPES:
        rows = [row for row in results if row.case.dtype == dtype]
        if not rows:
            continue
        copy = statistics.median(row.bytes_moved / row.seconds["copy"] for row in rows)
        slow = [row.case.name for row in rows if row.speed_over("copy") < COPY_SHARE_TARGET]
        yield (
            f"{dtype}: {len(rows) - len(slow)} of {len(rows)} reach the target of "
            f"{COPY_SHARE_TARGET:.0%} of a copy's {copy / 1e9:.0f} GB/s"
            + (f"; below it: {', '.join(slow)}" if slow else "")
        )
        for who in ("eager", "inductor"):
            if ratios := [row.speed_over(who) for row in rows if who in row.seconds]:
                mean = statistics.geometric_mean(ratios)
                verdict = "meets" if mean >= INDUCTOR_TARGET else "misses"
                yield (
                    f"{dtype}: {mean:.2f}x {who} (geometric mean of {len(ratios)}, worst "
                    f"{min(ratios):.2f}x)"
                    + (
                        f", which {verdict} the target of {INDUCTOR_TARGET}x"
                        if who == "inductor"
                        else ""
                    )
                )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="only the lines that start with this"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=8,
        help="leave Inductor out of the races that start later than this (default: %(default)s)",
    )
    return parser.parse_args()


def main() -> str | None:
    start, args = time.monotonic(), parse_arguments()
    print(describe_card(), flush=True)
    cache_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    torch.manual_seed(0)

    cases = [case for case in CASES if str(case).startswith(args.match)]
    if not cases:
        return f"no race starts with {args.match!r}"
    # All at once, so that braze's compiler never competes with a timed launch.
    executables = compile_all(cases)

    print(HEADING, flush=True)
    results, failures = [], []
    for case in cases:
        has_time = time.monotonic() < start + 60 * args.minutes
        try:
            executable = executables[case].result()
            results.append(race(case, executable, cache_bytes, with_inductor=has_time))
            print(results[-1], flush=True)
        except Exception as error:
            print(f"{case!s:36}FAILED", brief(error), flush=True)
            failures.append(str(case))
    print("", *summary(results), sep="\n")
    print(f"{len(cases)} races in {time.monotonic() - start:.0f} s: {len(failures)} failed.")
    return f"Failed: {'; '.join(failures)}" if failures else None


if __name__ == "__main__":
    sys.exit(main())
