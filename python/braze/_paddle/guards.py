"""Records the Python state that a trace depends on, and checks that it has not changed."""

import contextlib
import dis
import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from types import CodeType
from typing import Any, NamedTuple

from paddle.nn import Layer
from paddle.pir import Value as PirValue

_ABSENT = object()
# A layer's members and hooks. Paddle reaches some of these without an attribute look-up.
_REGISTRIES = (
    "_parameters",
    "_buffers",
    "_sub_layers",
    "_forward_pre_hooks",
    "_forward_post_hooks",
)
# Paddle changes these as it traces.
_BOOKKEEPING = ("forward", "_built", "_original_funcs", "__dict__", "__class__")


class _Guard(NamedTuple):
    read: Callable[[], object]
    value: object


def _is_same(a: object, b: object) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return isinstance(a, int | float | str) and repr(a) == repr(b)


class Guards:
    """The value that each variable, list and dict had when the traced function first read it.

    Trace within `watching()`. Before each later call, `hold()` says if the trace is still valid.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[int, str]] = set()
        self._variables: list[_Guard] = []
        self._contents: list[tuple[Collection[object], list[object]]] = []
        # The guards that `_settle` keeps, in the form that is quickest to check.
        self._readers: list[Callable[[], object]] = []
        self._collections: list[Collection[object]] = []
        self._expected: list[object] = []

    def hold(self) -> bool:
        now = [*map(operator.call, self._readers), *chain.from_iterable(self._collections)]
        return len(now) == len(self._expected) and (
            all(map(operator.is_, now, self._expected)) or _is_same(now, self._expected)
        )

    @contextlib.contextmanager
    def watching(self, function: Callable[..., Any]) -> Iterator[None]:
        """Guards the variables that `function` names, and whatever is read of any layer."""

        def read(layer: Layer, name: str) -> Any:
            value = object.__getattribute__(layer, name)
            state = object.__getattribute__(layer, "__dict__")
            if self._is_new(state, ""):
                self._add_names(type(layer).forward)
                for registry in _REGISTRIES:
                    self._add_entry(state, registry)
            if name not in _BOOKKEEPING and (name in state or not callable(value)):
                self._add_entry(state, name)
            return value

        self._add_names(function)
        type.__setattr__(Layer, "__getattribute__", read)
        try:
            yield
        finally:
            type.__delattr__(Layer, "__getattribute__")
        self._settle()

    def _is_new(self, holder: object, name: str) -> bool:
        count = len(self._seen)
        self._seen.add((id(holder), name))
        return len(self._seen) > count

    def _add_entry(self, namespace: dict[str, Any], name: str) -> None:
        if self._is_new(namespace, name):
            self._add(functools.partial(namespace.get, name, _ABSENT))

    def _add(self, read: Callable[[], object]) -> None:
        value = read()
        self._variables.append(_Guard(read, value))
        if isinstance(value, list | dict):
            live = value.values() if isinstance(value, dict) else value
            self._contents.append((live, list(live)))

    def _add_names(self, function: object) -> None:
        """Guards a function's globals and closure, and recurses into functions of its module."""
        function = getattr(function, "__func__", function)
        if not inspect.isfunction(function) or not self._is_new(function, ""):
            return
        if (function.__module__ or "").startswith("paddle."):
            return
        first = len(self._variables)
        for name in _globals_in(function.__code__):
            self._add_entry(function.__globals__, name)
        for cell in function.__closure__ or ():
            self._add(functools.partial(_contents_of, cell))
        for _, value in self._variables[first:]:
            if inspect.isfunction(value) and value.__globals__ is function.__globals__:
                self._add_names(value)

    def _settle(self) -> None:
        """Drops the guards on what the function itself changes, such as a counter.

        Such a guard would always fail. One on a bool stays, since it causes at most two traces.
        """
        kept = [
            _Guard(read, value)
            for read, value in self._variables
            if isinstance(value, bool) or (read() is value and not isinstance(value, PirValue))
        ]
        self._readers = [guard.read for guard in kept]
        self._collections = [live for live, first in self._contents if _is_same(list(live), first)]
        self._expected = [*(guard.value for guard in kept), *chain(*self._collections)]


def _contents_of(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)
