"""The backend's options."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from braze._compiler import Precision, checked_precision
from braze._native import Error


def _is_listed(operator: object, names: Collection[str]) -> bool:
    """A name is such as `mm`, `aten.mm` or `aten.mm.default`."""
    parts = str(operator).split(".")
    return any(".".join(parts[first:last]) in names for first in (0, 1) for last in (2, 3))


@dataclass(frozen=True)
class Options:
    strict: bool = False
    """Compile even what PyTorch does faster, and refuse a graph that has anything else."""
    wait_for_faults: bool = True
    """On CUDA, wait for a region that could meet a bad index or divisor, and report it."""
    freezing: bool = False
    """In a graph that needs no gradient, compile parameters and buffers as constants."""
    precision: Precision = "exact"
    """As for `braze.compile`."""
    tune_seconds: float = 0
    """How long to tune each new region for."""
    fuse_allow: frozenset[str] | None = None
    fuse_deny: frozenset[str] = frozenset()
    decompose_allow: frozenset[str] | None = None
    decompose_deny: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in known:
                raise Error(f"unknown option {name!r}: the options are {', '.join(known)}")
            if name in ("strict", "wait_for_faults", "freezing"):
                if not isinstance(value, bool):
                    raise Error(f"option {name!r}: expected True or False, got {value!r}")
                values[name] = value
            elif name == "precision":
                values[name] = checked_precision(value)
            elif name == "tune_seconds":
                if not isinstance(value, int | float) or not 0 <= value < math.inf:
                    raise Error(f"option {name!r}: expected a number of seconds, got {value!r}")
                values[name] = value
            elif isinstance(value, Collection) and not isinstance(value, str):
                values[name] = frozenset(map(str, value))
            else:
                raise Error(f"option {name!r}: expected a list of operators, got {value!r}")
        return cls(**values)

    def may_fuse(self, operator: object) -> bool:
        return _passes(operator, self.fuse_allow, self.fuse_deny)

    def may_decompose(self, operator: object) -> bool:
        return _passes(operator, self.decompose_allow, self.decompose_deny)


def _passes(operator: object, allow: Collection[str] | None, deny: Collection[str]) -> bool:
    return (allow is None or _is_listed(operator, allow)) and not _is_listed(operator, deny)
