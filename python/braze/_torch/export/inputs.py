"""Fake inputs to trace a program on again, and what each of their symbols is in the artifact.

They get a ShapeEnv of their own. All its guards are then conditions that a run must check, and the
caller's program stays as it was.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.reference import PythonReferenceAnalysis

from braze._native import Dim, Error
from braze._torch.export.failures import cause_of
from braze._torch.export.names import given_name
from braze._torch.metadata import NO_LIMIT

# How a guard refers to an input, such as L['pair'][0].
_SOURCE = re.compile(r"\bL((?:\[[^]]+\]|\.\w+\b(?!\())+)")


class Axis(NamedTuple):
    """An axis of an input, whose `size` is `factor * symbol + offset`."""

    size: Dim
    symbol: sympy.Symbol
    factor: int
    offset: int


class FakeInputs:
    def __init__(self, program: ExportedProgram, examples: Mapping[str, Any]) -> None:
        """`examples` has what export recorded for each of the user's inputs, by its name."""
        self.env = ShapeEnv(duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self.env, allow_non_fake_inputs=True)
        self.axes: dict[tuple[str, int], Axis] = {}
        """For each symbol, the one axis that gives its value, by input and position."""
        self._ranges = program.range_constraints
        self._symbols: dict[sympy.Symbol, int | torch.SymInt] = {}
        sizes = [
            (name, axis, size)
            for name, x in examples.items()
            for axis, size in enumerate(x.shape if isinstance(x, torch.Tensor) else [x])
            if isinstance(size, torch.SymInt)
        ]
        # An axis that is a symbol defines it, in preference to one that is a formula.
        for name, axis, size in sorted(sizes, key=lambda item: not item[2].node.expr.is_Symbol):
            if unknown := size.node.expr.free_symbols - self._symbols.keys():
                self._define(unknown.pop(), name, axis, size)
        by_name = {name: self.like(x) for name, x in examples.items()}
        for guard in getattr(program, "_guards_code", ()):
            self._assume(guard, by_name)

    def _define(self, symbol: sympy.Symbol, name: str, axis: int, size: torch.SymInt) -> None:
        e = size.node.expr
        offset, term = e.as_coeff_Add()
        factor, rest = term.as_coeff_Mul()
        if rest != symbol or not factor.is_Integer or factor < 1:
            raise Error(
                f"input '{name}': no input gives the sizes that make up {e}, on axis {axis}"
            )
        factor, offset = int(factor), int(offset)
        limits = self._ranges.get(e)
        low, high = (
            (int(min(x, NO_LIMIT)) for x in (limits.lower, limits.upper))
            if limits
            else (0, NO_LIMIT)
        )
        # PyTorch traces for sizes from 2 up, records that as a bound, and lets smaller ones pass.
        least = 1 if low == 2 and e == symbol else max(low, 0)
        title = (given_name(size, symbol) if e == symbol else None) or f"{name}.{axis}"

        first = max(-((offset - low) // factor), 2)
        hint = max((int(size.node.hint or 0) - offset) // factor, first)
        source = ConstantSource(f"size{len(self._symbols)}")
        fresh: Any = self.env.create_symbol(hint, source, DimDynamic.DYNAMIC)
        last = int_oo if high == NO_LIMIT else (high - offset) // factor
        # A range of one size would be a constant.
        self.env.constrain_symbol_range(fresh, first, max(last, first + 1))
        self._symbols[symbol] = self.env.create_symintnode(fresh, hint=hint, source=source)
        self.axes[name, axis] = Axis(Dim.named(title, least, high), fresh, factor, offset)

    def like(self, example: Any) -> Any:
        """The counterpart of something that export recorded."""
        if isinstance(example, torch.SymInt):
            return sympy_interp(PythonReferenceAnalysis, self._symbols, example.node.expr)
        if not isinstance(example, torch.Tensor):
            return example
        sizes, strides = (
            [self.like(n) for n in part] for part in (example.shape, example.stride())
        )
        with self.mode:
            return torch.empty_strided(sizes, strides, dtype=example.dtype, device=example.device)

    def _assume(self, guard: str, by_name: Mapping[str, Any]) -> None:
        """Evaluating a guard's Python on symbolic sizes leaves its conditions in the ShapeEnv."""
        # A strict export refers to the inputs by their positions.
        places = {_words(f"flat_args.{i}"): i for i in range(len(by_name))}
        places |= {_words(name): i for i, name in enumerate(by_name)}

        def refer(source: re.Match[str]) -> str:
            path = _words(source[1])
            # A keyword that `**kwargs` collects is named without that prefix.
            return f"inputs[{places[path if path in places else path[1:]]}]"

        names = {"math": math, "torch": torch, "min": torch.sym_min, "max": torch.sym_max}
        try:
            holds = bool(eval(_SOURCE.sub(refer, guard), {**names, "inputs": [*by_name.values()]}))
        except Exception as error:
            raise Error(f"cannot read the guard {guard}: {cause_of(error)}") from error
        if not holds:
            raise Error(f"the guard {guard} fails at the sizes that were exported")


def _words(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", path))
