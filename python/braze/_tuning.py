"""Searching for faster schedules."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from braze import _native
from braze._compiler import DimRange, Precision, RecordsFile, Source, encode, options, read
from braze._workers import Worker, own_command

_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "": 1}


class Finding(NamedTuple):
    """One kernel's times before and after tuning, at one set of sizes."""

    kernel: str
    """The kernel's name, or "fusion" for the model's own knobs, such as its layouts and fusion."""
    sizes: str
    machine: str
    launches: int
    before: float | None
    """The seconds of one launch, or None if it was not measured."""
    after: float | None
    settings: str
    """The best knob settings found. Empty if the default schedule stays."""
    trials: int
    failures: int


@dataclass(frozen=True)
class TuningReport:
    """What a tuning run found. `str(report)` is the table that `braze tune` prints."""

    findings: tuple[Finding, ...]
    measured: int
    """How many measurements this run added."""
    _table: str

    def __str__(self) -> str:
        return self._table


class Sample(NamedTuple):
    """One set of inputs to tune for."""

    shapes: Mapping[str, Sequence[int]]
    elements: Mapping[str, Sequence[int]]
    """The elements of small integer inputs, which may choose a branch or give a size."""

    @classmethod
    def of(cls, feed: Mapping[str, Any]) -> "Sample":
        shapes = {name: np.shape(x) for name, x in feed.items()}
        small = {
            name: np.asarray(x)
            for name, x in feed.items()
            if isinstance(x, np.ndarray | np.generic | int | list)
            and math.prod(shapes[name]) <= _native.MOST_TUNED_ELEMENTS
        }
        integers = {name: x for name, x in small.items() if x.dtype.kind in "biu"}
        return cls(
            shapes, {name: x.astype(np.int64).ravel().tolist() for name, x in integers.items()}
        )


def tune(
    model: Source,
    *,
    target: str = "native",
    precision: Precision = "exact",
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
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
    samples = [Sample.of(feed) for feed in feeds]
    graph = read(model, dims, grad, constants, outputs, override)
    settings = options(target, records=records, precision=precision)
    seconds, limit = _seconds("budget", budget), _seconds("time_limit", time_limit)
    with ExitStack() as stack:
        remote: list[Worker] = []
        if workers == "ray":
            try:  # Ray is optional, and slow to import.
                from braze._ray import ray_workers
            except ImportError as error:
                raise _native.Error(
                    f"Ray workers need `pip install braze[ray]`: {error}"
                ) from error
            remote = stack.enter_context(ray_workers(is_gpu=target.startswith("cuda")))
        return search(graph, settings, samples, seconds, limit, remote, progress)


def search(
    model: _native.Model,
    settings: _native.CompileOptions,
    samples: Sequence[Sample],
    budget: float,
    time_limit: float = 60,
    remote: Sequence[Worker] = (),
    progress: bool = True,
    *,
    pins_sizes: bool = True,
    is_random: bool = False,
) -> TuningReport:
    """Tunes a model that is already read.

    Without `pins_sizes`, each sample stands for its bucket of sizes. `is_random` picks candidates
    at random, as a baseline.
    """
    named = [(_encoded(sample.shapes), _encoded(sample.elements)) for sample in samples]
    findings, measured, table = _native.tune(
        model,
        settings,
        budget,
        time_limit,
        named,
        pins_sizes,
        is_random,
        progress,
        own_command(),
        list(remote),
    )
    return TuningReport(tuple(map(Finding._make, findings)), measured, table)


def _encoded(lists: Mapping[str, Sequence[int]]) -> dict[bytes, Sequence[int]]:
    return {encode(name): numbers for name, numbers in lists.items()}


def _seconds(name: str, time: float | str) -> float:
    text = str(time).strip()
    unit = next(unit for unit in _SECONDS if text.endswith(unit))
    try:
        return float(text.removesuffix(unit)) * _SECONDS[unit]
    except ValueError:
        raise _native.Error(
            f"{name}: expected seconds, or such as '90s' or '5m', got {time!r}"
        ) from None
