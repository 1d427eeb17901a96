"""Searching for faster schedules."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from braze import _native
from braze._compiler import DimRange, Precision, RecordsFile, Source, encode, options, read

Worker = Callable[[bytes, float], bytes | None]

_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "": 1}


class Finding(NamedTuple):
    """How one kernel stands at some sizes."""

    kernel: str
    """Its name, or "fusion" for other kernels in place of the usual ones."""
    sizes: str
    machine: str
    launches: int
    before: float | None
    """The seconds of one launch, or None if it was not measured."""
    after: float | None
    settings: str
    """Empty where the default stays."""
    trials: int
    failures: int


@dataclass(frozen=True)
class TuningReport:
    """As text, it is the table that `braze tune` prints."""

    findings: tuple[Finding, ...]
    measured: int
    """How many measurements this run added."""
    _table: str

    def __str__(self) -> str:
        return self._table


def tune(
    model: Source,
    *,
    target: str = "native",
    precision: Precision = "exact",
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
    budget: float | str = 60,
    time_limit: float | str = 60,
    records: RecordsFile = None,
    workers: Literal["local", "ray"] = "local",
    progress: bool = True,
) -> TuningReport:
    """Searches for faster schedules, and stores them in the records that `compile` reads.

    It tunes for the shapes of `inputs`, one set or several, or else for a spread over `dims`.
    `budget` is for the search, and `time_limit` for one candidate: seconds, or text such as "5m".
    """
    if workers not in ("local", "ray"):
        raise _native.Error(f"workers: expected 'local' or 'ray', got {workers!r}")
    feeds = [inputs] if isinstance(inputs, Mapping) else inputs
    shapes = [{name: np.shape(x) for name, x in feed.items()} for feed in feeds]
    graph = read(model, dims, grad)
    settings = options(target, records=records, precision=precision)
    seconds, limit = _seconds("budget", budget), _seconds("time_limit", time_limit)
    with ExitStack() as stack:
        remote: list[Worker] = []
        if workers == "ray":
            try:
                from braze._ray import ray_workers
            except ImportError as error:
                raise _native.Error(
                    f"Ray workers need `pip install braze[ray]`: {error}"
                ) from error
            remote = stack.enter_context(ray_workers(is_gpu=target.startswith("cuda")))
        return search(graph, settings, shapes, seconds, limit, remote, progress)


def search(
    model: _native.Model,
    settings: _native.CompileOptions,
    shapes: Sequence[Mapping[str, Sequence[int]]],
    budget: float,
    time_limit: float = 60,
    remote: Sequence[Worker] = (),
    progress: bool = True,
    *,
    is_random: bool = False,
) -> TuningReport:
    """`is_random` draws candidates blindly, as a yardstick for the search."""
    named = [{encode(name): shape for name, shape in feed.items()} for feed in shapes]
    findings, measured, table = _native.tune(
        model, settings, budget, time_limit, named, is_random, progress, own_command(), list(remote)
    )
    return TuningReport(tuple(map(Finding._make, findings)), measured, table)


def own_command() -> list[bytes]:
    """Runs this very package as the `braze` command, however it was found."""
    script = "import sys; sys.path.insert(0, sys.argv.pop(1)); from braze.__main__ import main; "
    script += "sys.exit(main())"
    words = [sys.executable, "-P", "-c", script, Path(__file__).parents[1]]
    return [os.fsencode(str(word)) for word in words]


def _seconds(name: str, time: float | str) -> float:
    text = str(time).strip()
    unit = next(unit for unit in _SECONDS if text.endswith(unit))
    try:
        return float(text.removesuffix(unit)) * _SECONDS[unit]
    except ValueError:
        raise _native.Error(
            f"{name}: expected seconds, or such as '90s' or '5m', got {time!r}"
        ) from None
