"""How memory is measured: as the resident set of a process that does nothing else."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _status_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def resident_mib() -> float:
    return _status_mib("VmRSS")


def peak_resident_mib() -> float:
    return _status_mib("VmHWM")


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
