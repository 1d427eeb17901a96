"""The fusion workloads, enlarged past the L2 cache, against eager PyTorch, Inductor and a copy."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import braze
from braze._workloads import as_tuple, by_name
from braze.gpu_check.accuracy import require_right
from braze.gpu_check.programs import FUSION_WORKLOADS, WORKLOAD_DTYPES, Program
from braze.gpu_check.timing import Call, take_turns

# The targets, which are set for an H100.
COPY_SHARE_TARGET = 0.85
INDUCTOR_TARGET = 1.1

# The bytes that a workload touches, over the size of the L2 cache.
ENLARGEMENT = 8

PROGRAMS = [
    Program(name if Program(name).symbols else f"{name}_batched", dtype)
    for dtype in WORKLOAD_DTYPES
    for name in FUSION_WORKLOADS
]

# These normalise by statistics of the whole batch, which no cache holds from one pass to the next.
_READ_TWICE = ("rms_norm_leading_axes", "batch_norm_relu")

HEADING = (
    f"{'':36}{'MB':>6}{'braze us':>10}{'eager us':>10}{'inductor us':>13}"
    f"{'GB/s':>7}{'of copy':>9}{'x eager':>9}{'x inductor':>12}"
)


@dataclass(frozen=True)
class Result:
    program: Program
    bytes_moved: int
    seconds: dict[str, float]
    """Of braze, eager, the copy and, unless `note` says why not, Inductor."""
    note: str = ""

    def speed_over(self, who: str) -> float:
        return self.seconds.get(who, math.nan) / self.seconds["braze"]

    def __str__(self) -> str:
        ours, eager, inductor = (
            self.seconds.get(who, math.nan) * 1e6 for who in ("braze", "eager", "inductor")
        )
        return (
            f"{self.program!s:36}{self.bytes_moved / 1e6:6.0f}{ours:10.1f}{eager:10.1f}"
            f"{inductor:13.1f}{self.bytes_moved / ours / 1e3:7.0f}{self.speed_over('copy'):9.0%}"
            f"{self.speed_over('eager'):9.2f}{self.speed_over('inductor'):12.2f}  {self.note}"
        ).rstrip()


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def bytes_touched(program: Program, inputs: Sequence[Tensor]) -> int:
    return sum(x.nbytes for x in (*inputs, *as_tuple(program.function(*inputs))))


def enlarged_inputs(program: Program, cache_bytes: int) -> list[Tensor]:
    """On the card. Only the outermost symbolic size grows."""
    symbol = program.symbols[0]
    one, two = (bytes_touched(program, program.inputs({symbol: n})) for n in (1, 2))
    size = math.ceil(ENLARGEMENT * cache_bytes / (two - one))
    return [x.cuda() for x in program.inputs({symbol: size}, on_card=True)]


def _through_inductor(program: Program, inputs: Sequence[Tensor]) -> Call:
    """The sizes that are symbolic for braze are symbolic for Inductor."""
    torch.compiler.reset()
    for x, axes in zip(inputs, program.dynamic, strict=True):
        for axis in axes:
            torch._dynamo.maybe_mark_dynamic(x, axis)
    return partial(torch.compile(program.function, fullgraph=True, backend="inductor"), *inputs)


@torch.no_grad()
def race(
    program: Program, executable: braze.Executable, cache_bytes: int, *, with_inductor: bool
) -> Result:
    """Raises if braze's results are wrong. Inductor is left out if its own are."""
    inputs = enlarged_inputs(program, cache_bytes)
    expected = program.expected(inputs)
    out = {
        spec.name: exact.new_full(exact.shape, torch.nan, dtype=getattr(torch, spec.dtype)).cuda()
        for spec, exact in zip(executable.outputs, expected, strict=True)
    }
    torch.cuda.empty_cache()  # braze's working memory does not come from PyTorch.
    calls: dict[str, Call] = {
        "braze": partial(executable.run, by_name(inputs), out=out),
        "eager": partial(program.function, *inputs),
    }
    calls["braze"]()
    executable.synchronize()
    require_right(program, out.values(), expected)

    note = "" if with_inductor else "no time left for Inductor"
    if with_inductor:
        try:
            inductor = _through_inductor(program, inputs)
            require_right(program, as_tuple(inductor()), expected)
            calls["inductor"] = inductor
        except Exception as error:
            note = f"Inductor failed: {brief(error)}"

    bytes_moved = sum(x.nbytes for x in (*inputs, *out.values()))
    if program.name in _READ_TWICE:
        bytes_moved += inputs[0].nbytes
    source = torch.randn(bytes_moved // 8, device=inputs[0].device)
    calls["copy"] = partial(torch.empty_like(source).copy_, source)
    return Result(program, bytes_moved, take_turns(calls), note)


def summary(results: Sequence[Result]) -> Iterator[str]:
    """For each dtype, where braze stands against the targets."""
    for dtype in WORKLOAD_DTYPES:
        rows = [row for row in results if row.program.dtype == dtype]
        if not rows:
            continue
        copy = statistics.median(row.bytes_moved / row.seconds["copy"] for row in rows)
        slow = [row.program.name for row in rows if row.speed_over("copy") < COPY_SHARE_TARGET]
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
