"""Compiles PaddlePaddle layers and functions, for inference and training on the CPU.

>>> fast = braze.paddle.to_static(layer, input_spec=[InputSpec([None, None, 4096])])
>>> fast(x).mean().backward()
"""

import functools
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import paddle

from braze._compiler import Precision, checked_precision
from braze._executable import Kernel
from braze._native import Error
from braze._paddle.arguments import Arguments
from braze._paddle.partition import short_name
from braze._paddle.program import Options, Program
from braze._paddle.recording import record, with_traceable_branches
from braze._paddle.region import Region

__all__ = ["Report", "StaticFunction", "to_static"]

_log = logging.getLogger(__name__)
_MANY_TRACES = 10
# The most traced programs that are kept for each set of arguments.
_PROGRAMS_KEPT = 8


class Report(NamedTuple):
    """What the latest call ran."""

    forward: tuple[Kernel, ...]
    backward: tuple[Kernel, ...]
    left: dict[str, str]
    """The operations that stay with Paddle, and the reason for each."""
    compiles: int
    """How many regions have been compiled, for all calls so far."""


class StaticFunction:
    """A function that is traced and compiled when it is first called. `to_static` makes one."""

    def __init__(
        self,
        function: Callable[..., Any],
        input_spec: Sequence[Any] | None,
        deny: Collection[str],
        strict: bool,
        precision: Precision = "exact",
    ) -> None:
        if not callable(function):
            raise Error(f"expected a layer or a function, got {type(function).__name__}")
        if not isinstance(input_spec, list | tuple | None):
            raise Error(f"input_spec: expected a list, got {type(input_spec).__name__}")
        if isinstance(deny, str) or not all(isinstance(name, str) for name in deny):
            raise Error(f"deny: expected a list of operators, got {deny!r}")
        self._options = Options(
            frozenset(map(short_name, deny)), strict, checked_precision(precision)
        )
        for name in self._options.denied - {"if", "while"}:
            if not hasattr(paddle._C_ops, name) and not hasattr(paddle._C_ops, f"{name}_"):
                raise Error(f"deny: Paddle has no operator '{name}'")
        if not isinstance(function, paddle.nn.Layer):
            functools.update_wrapper(self, function, updated=())
        self._function = function
        self._input_spec = input_spec or ()
        self._programs: dict[object, list[Program]] = {}
        self._latest: Program | None = None
        self._traces = 0
        self._forgotten_compiles = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Paddle is tracing an enclosing function, so let it trace through this one too.
        if not paddle.in_dynamic_mode():
            return with_traceable_branches(self._function)(*args, **kwargs)
        arguments = Arguments(self._function, args, kwargs, self._input_spec)
        key = (arguments.key, paddle.is_grad_enabled(), _autocast())
        programs = self._programs.setdefault(key, [])
        program = next((known for known in programs if known.is_current()), None)
        if program is None:
            program = self._trace(arguments, programs)
        self._latest = program
        return program(arguments.tensors)

    def _trace(self, arguments: Arguments, programs: list[Program]) -> Program:
        programs.insert(0, Program(record(self._function, arguments), self._options))
        # An old program keeps alive the tensors that it was traced with.
        if len(programs) > _PROGRAMS_KEPT:
            self._forgotten_compiles += programs.pop().compiles
        self._traces += 1
        if self._traces == _MANY_TRACES:
            _log.warning(
                "traced %d times: does input_spec lack a None, or does a value keep changing?",
                _MANY_TRACES,
            )
        return programs[0]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """When used as a method, each instance gets its own `StaticFunction`."""
        if instance is None:
            return self
        # Stored under the method's own name, the function would hide a subclass's override.
        key = f"_compiled {self._function.__module__}.{self._function.__qualname__}"
        if key not in vars(instance):
            bound = self._function.__get__(instance, owner)
            vars(instance)[key] = StaticFunction(bound, self._input_spec, *self._options)
        return vars(instance)[key]

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the traces, so that a copy or an unpickled function traces again."""
        return vars(self) | {
            "_programs": {},
            "_latest": None,
            "_traces": 0,
            "_forgotten_compiles": 0,
        }

    def report(self) -> Report:
        if self._latest is None:
            raise Error("there is nothing to report before the first call")
        ran = [segment.latest for segment in self._latest.segments if isinstance(segment, Region)]
        compiles = sum(program.compiles for known in self._programs.values() for program in known)
        return Report(
            tuple(k for each in ran if each for k in each.forward.kernels),
            tuple(k for each in ran if each and each.backward for k in each.backward.kernels),
            dict(self._latest.left),
            self._forgotten_compiles + compiles,
        )


def _compiled_view(layer: Any, function: StaticFunction) -> Any:
    """An object that shares the attributes and methods of `layer`, but calls `function`."""

    def call(_: object, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    methods: dict[str, Any] = {
        "__call__": call,
        "__reduce_ex__": lambda *_: (_compiled_view, (layer, function)),
        "report": lambda _: function.report(),
    }
    view: Any = object.__new__(type(type(layer).__name__, (type(layer),), methods))
    object.__setattr__(view, "__dict__", vars(layer))
    return view


def _autocast() -> tuple[Any, ...]:
    state = vars(paddle.base.core)["_get_amp_attrs"]()
    return state._amp_level, state._amp_dtype


def to_static(
    function: Callable[..., Any] | None = None,
    input_spec: Sequence[Any] | None = None,
    *,
    deny: Collection[str] = (),
    strict: bool = False,
    precision: Precision = "exact",
) -> Any:
    """Compiles a function into a `StaticFunction`, or a layer into a view of it with a `report`.

    `input_spec` has an `InputSpec` for each leading argument, whose `None` sizes may vary with no
    new compile. The operators in `deny`, such as "mean", stay with Paddle, as do those that braze
    lacks. With `strict`, leaving an operator to Paddle is an error. `precision` is as for
    `braze.compile`. Without `function`, this gives a decorator.
    """
    if function is None:
        return functools.partial(
            to_static, input_spec=input_spec, deny=deny, strict=strict, precision=precision
        )
    static = StaticFunction(function, input_spec, deny, strict, precision)
    return _compiled_view(function, static) if isinstance(function, paddle.nn.Layer) else static
