"""Runs an ONNX model on whatever onnxruntime accepts.

One executable serves nearly every feed. Another is compiled, once, for each of these:

- axes that share a name and differ in size;
- an input whose rank the model leaves open;
- an input that replaces its default;
- sizes or values that have to be known when compiling, such as a list of axes;
- sizes that the general code assumes away, such as a 1 that a Squeeze with no axes would remove.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from braze import _compiler, _native
from braze._executable import Executable
from braze._stored_onnx import ONNX_DTYPES, Axis, Port, StoredOnnx

Feed: TypeAlias = Mapping[str, NDArray[Any]]

_KEPT_EXECUTABLES = 32


class _Pin(NamedTuple):
    """Something that is compiled in: an input's values, or the size of the axes of one name."""

    is_value: bool
    name: str


class _Variant(NamedTuple):
    shapes: tuple[tuple[str, tuple[Axis, ...]], ...] = ()
    overridden: tuple[str, ...] = ()
    constants: tuple[tuple[str, bytes], ...] = ()

    def inputs_in(self, feed: Feed) -> Feed:
        constants = dict(self.constants)
        return {name: array for name, array in feed.items() if name not in constants}


_GENERAL = _Variant()


def _axes_of(port: Port, array: NDArray[Any]) -> list[int | str]:
    """The port's axes, each with a size or a name. Even a declared scalar may have any rank."""
    declared = port.shape or (None,) * array.ndim
    return [f"{port.name}.{i}" if axis is None else axis for i, axis in enumerate(declared)]


class Specialiser:
    def __init__(
        self, model: StoredOnnx, options: _native.CompileOptions, sizes: Mapping[str, int]
    ) -> None:
        """Compiles now, unless that needs a feed. `sizes` fixes some named axes for every run."""
        self._model = model
        self._options = options
        self._sizes = sizes
        self._ports = model.inputs | model.defaults
        self._compiling = threading.Lock()
        _ALIVE.add(self)
        self._executables: OrderedDict[_Variant, Executable] = OrderedDict()
        self._untied: frozenset[str] = frozenset()
        self._pins: frozenset[_Pin] = frozenset()
        self.general = self._compile_general()
        """The executable for the model as it is declared, if there can be one."""
        self._latest = (_GENERAL, self.general)

    def run(
        self,
        feed: Feed,
        out: Feed | None = None,
        threads: int = 0,
        check: Callable[[], None] | None = None,
    ) -> dict[str, NDArray[Any]]:
        # An executable checks its inputs far sooner than Python can tell which one they need.
        variant, executable = self._latest
        if executable and not variant.constants:
            try:
                return executable._run_on_host_arrays(feed, out, threads, check)
            except _native.Error:
                if self._misfit(feed) or executable._takes(feed):
                    raise
        variant, executable = self._latest = self._find(feed)
        return executable._run_on_host_arrays(variant.inputs_in(feed), out, threads, check)

    def _compile_general(self) -> Executable | None:
        try:
            return self._compile(_GENERAL, {})
        except _native.Undecided:
            return None
        except _native.Error:
            if not self._imports_without_names():
                raise
            return None

    def _imports_without_names(self) -> bool:
        """Whether the model is only wrong to give some axes one name, as exporters often are."""
        ports = self._model.inputs.values()
        names = [a for port in ports for a in port.shape or () if isinstance(a, str)]
        shapes = tuple(
            (port.name, tuple(None if isinstance(a, str) else a for a in port.shape))
            for port in ports
            if port.shape
        )
        if len(set(names)) == len(names) or not self._imports(_Variant(shapes), {}):
            return False
        self._untied = frozenset(names)
        return True

    def _misfit(self, feed: Feed) -> str | None:
        """Why `feed` lacks the inputs, ranks or types that the model declares, if it does."""
        for name, array in feed.items():
            if (port := self._ports.get(name)) is None:
                return f"unknown input '{name}'"
            if port.shape and len(port.shape) != array.ndim:
                return f"input '{name}': the rank must be {len(port.shape)}, not {array.ndim}"
            if (dtype := ONNX_DTYPES.get(port.element_type or "", "uint8")) != array.dtype.name:
                return f"input '{name}': expected {dtype}, got {array.dtype.name}"
        missing = [name for name in self._model.inputs if name not in feed]
        return f"input '{missing[0]}' is missing" if missing else None

    def _variant(self, feed: Feed, pins: frozenset[_Pin]) -> _Variant:
        axes = {name: _axes_of(self._ports[name], array) for name, array in feed.items()}
        sizes: dict[int | str, set[int]] = {}
        for name, array in feed.items():
            for axis, size in zip(axes[name], array.shape, strict=True):
                sizes.setdefault(axis, set()).add(size)
        if clashes := {a for a, seen in sizes.items() if isinstance(a, str) and len(seen) > 1}:
            self._untied |= clashes
        untied = self._untied if clashes or self.general is None else frozenset()

        def compiled(axis: int | str, size: int, has_values: bool) -> Axis:
            if isinstance(axis, int) or axis in self._sizes:
                return axis
            if has_values or _Pin(False, axis) in pins:
                return size
            return None if axis in untied else axis

        shapes, overridden, constants = [], [], []
        for name, array in sorted(feed.items()):
            has_values = _Pin(True, name) in pins
            shape = [compiled(*x, has_values) for x in zip(axes[name], array.shape, strict=True)]
            declared = self._ports[name].shape
            if declared is None or len(declared) != array.ndim or shape != axes[name]:
                shapes.append((name, tuple(shape)))
            if has_values:
                constants.append((name, array.tobytes()))
            elif name in self._model.defaults:
                overridden.append(name)
        return _Variant(tuple(shapes), tuple(overridden), tuple(constants))

    def _find(self, feed: Feed) -> tuple[_Variant, Executable]:
        """If no executable can take `feed`, the result is one whose run says why."""
        if misfit := self._misfit(feed):
            raise _native.Error(misfit)
        while True:
            pins = self._pins
            variant = self._variant(feed, pins)
            try:
                executable = self._executable(variant, feed)
                break
            except _native.Undecided:
                with self._compiling:
                    if pins == self._pins and not self._pin_more(feed):
                        raise
        if executable._takes(variant.inputs_in(feed)):
            return variant, executable
        return self._find_for_these_sizes(feed) or (variant, executable)

    def _find_for_these_sizes(self, feed: Feed) -> tuple[_Variant, Executable] | None:
        """Fixes the axes of size 0 or 1, which serves many feeds, or else all of them."""
        sizes = {}
        for name, array in feed.items():
            for axis, size in zip(_axes_of(self._ports[name], array), array.shape, strict=True):
                declared = self._sizes.get(axis, axis) if isinstance(axis, str) else axis
                if isinstance(declared, str):
                    sizes[_Pin(False, declared)] = size
                elif declared != size:
                    return None
        small = self._variant(feed, self._pins.union(p for p, n in sizes.items() if n <= 1))
        whole = self._variant(feed, self._pins.union(sizes))
        # The importer refuses sizes that are really wrong, and much sooner than a compile ends.
        is_right = functools.cache(lambda: self._imports(whole, feed))
        for variant in (small, whole):
            if variant in self._executables or is_right():
                executable = self._executable(variant, feed)
                if executable._takes(variant.inputs_in(feed)):
                    return variant, executable
        return None

    def _executable(self, variant: _Variant, feed: Feed) -> Executable:
        """Waits for another thread's compile only if it has to compile too."""
        if variant == _GENERAL and self.general:
            return self.general
        with contextlib.suppress(KeyError):
            self._executables.move_to_end(variant)
            return self._executables[variant]
        with self._compiling:
            executable = self._executables.get(variant) or self._compile(variant, feed)
            self._executables[variant] = executable
            if len(self._executables) > _KEPT_EXECUTABLES:
                self._executables.popitem(last=False)
        return executable

    def _pin_more(self, feed: Feed) -> bool:
        """Pins everything, and then frees all that the model imports without, the largest first."""
        values = [_Pin(True, name) for name in sorted(feed, key=lambda name: -feed[name].size)]
        axes = {a for name, array in feed.items() for a in _axes_of(self._ports[name], array)}
        sizes = [_Pin(False, axis) for axis in sorted(a for a in axes if isinstance(a, str))]
        pins = self._pins.union(values, sizes)
        self._model.read().read(self._importing(self._variant(feed, pins), feed))
        for pin in values + sizes:
            if pin not in self._pins and self._imports(self._variant(feed, pins - {pin}), feed):
                pins -= {pin}
        has_more = pins != self._pins
        self._pins = pins
        return has_more

    def _imports(self, variant: _Variant, feed: Feed) -> bool:
        model = self._model.read()
        try:
            model.read(self._importing(variant, feed))
        except _native.Error:
            return False
        return True

    def _importing(self, variant: _Variant, feed: Feed) -> _native.ImportOptions:
        shapes = dict(variant.shapes)
        named = {
            axis
            for port in self._model.inputs.values()
            for axis in shapes.get(port.name, port.shape) or ()
        }
        return _compiler.import_options(
            dims={name: size for name, size in self._sizes.items() if name in named},
            constants={name: feed[name] for name, _ in variant.constants},
            override=variant.overridden,
            shapes=shapes,
        )

    def _compile(self, variant: _Variant, feed: Feed) -> Executable:
        importing = self._importing(variant, feed)
        try:
            return Executable(self._model.read().compile(importing, self._options))
        except _native.Error as error:
            raise self._model.in_users_words(error) from None


_ALIVE: weakref.WeakSet[Specialiser] = weakref.WeakSet()


def _unlock_all() -> None:
    """A forked child lacks any thread that was compiling."""
    for specialiser in _ALIVE:
        specialiser._compiling = threading.Lock()


os.register_at_fork(after_in_child=_unlock_all)
