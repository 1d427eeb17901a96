"""Compiles PaddlePaddle layers and functions, for inference and training on the CPU.

>>> fast = braze.paddle.to_static(layer, input_spec=[InputSpec([None, None, 4096])])
>>> fast(x).mean().backward()
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import paddle

from braze._executable import Kernel
from braze._native import Error
from braze._paddle.arguments import Arguments, layers_of
from braze._paddle.partition import short_name
from braze._paddle.program import Program
from braze._paddle.region import Region
from braze._paddle.trace import Trace

__all__ = ["Report", "StaticFunction", "StaticLayer", "to_static"]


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
    ) -> None:
        if not callable(function):
            raise Error(f"expected a layer or a function, got {type(function).__name__}")
        if not isinstance(input_spec, list | tuple | None):
            raise Error(f"input_spec: expected a list, got {type(input_spec).__name__}")
        if isinstance(deny, str) or not all(isinstance(name, str) for name in deny):
            raise Error(f"deny: expected a list of operators, got {deny!r}")
        if not isinstance(function, paddle.nn.Layer):
            functools.update_wrapper(self, function, updated=())
        self._function = function
        self._input_spec = input_spec or ()
        self._denied = frozenset(map(short_name, deny))
        self._strict = strict
        self._layers: list[paddle.nn.Layer] | None = None
        self._programs: dict[object, list[Program]] = {}
        self._latest: Program | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Paddle itself is tracing, for `paddle.jit.save` or for a function around this one.
        if not paddle.in_dynamic_mode():
            return paddle.jit.dy2static.Call(self._function)(*args, **kwargs)
        if self._layers is None:
            self._layers = layers_of(self._function)
        arguments = Arguments(self._function, args, kwargs, self._input_spec)
        modes = [layer.training for layer in (*self._layers, *arguments.layers)]
        key = (arguments.key, paddle.is_grad_enabled(), _autocast(), *modes)
        programs = self._programs.setdefault(key, [])
        program = next((known for known in programs if known.is_current()), None)
        if program is None:
            trace = Trace(arguments.on_tensors(self._function), arguments.specs())
            programs.append(program := Program(trace, self._denied, self._strict))
        self._latest = program
        return program(arguments.tensors)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it compiles anew for each instance."""
        if instance is None:
            return self
        bound = self._function.__get__(instance, owner)
        function = StaticFunction(bound, self._input_spec, self._denied, self._strict)
        return vars(instance).setdefault(bound.__name__, function)

    def report(self) -> Report:
        if self._latest is None:
            raise Error("there is nothing to report before the first call")
        ran = [stage.latest for stage in self._latest.stages if isinstance(stage, Region)]
        stages = [s for known in self._programs.values() for p in known for s in p.stages]
        return Report(
            tuple(k for each in ran if each for k in each.forward.kernels),
            tuple(k for each in ran if each and each.backward for k in each.backward.kernels),
            dict(self._latest.left),
            sum(len(stage.variants) for stage in stages if isinstance(stage, Region)),
        )


class StaticLayer(paddle.nn.Layer):
    """A compiled view of a layer: the two have the same parameters, sublayers and mode."""

    def __init__(self, layer: paddle.nn.Layer, function: StaticFunction) -> None:
        super().__init__()
        shared = ("_parameters", "_buffers", "_non_persistable_buffer_names_set", "_sub_layers")
        vars(self).update({name: vars(layer)[name] for name in shared})
        vars(self).update(_original=layer, _function=function)

    @property
    def training(self) -> bool:
        return bool(self._original.training)

    @training.setter
    def training(self, training: bool) -> None:
        # Layer's constructor sets this too.
        if "_original" in vars(self):
            self._original.training = training

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def report(self) -> Report:
        report: Report = self._function.report()
        return report


def _autocast() -> tuple[Any, ...]:
    state = paddle.base.core._get_amp_attrs()
    return state._amp_level, state._amp_dtype


def to_static(
    function: Callable[..., Any] | None = None,
    input_spec: Sequence[Any] | None = None,
    *,
    deny: Collection[str] = (),
    strict: bool = False,
) -> Any:
    """Compiles a layer into a `StaticLayer`, or a function into a `StaticFunction`.

    `input_spec` has an `InputSpec` for each leading argument, whose `None` sizes may vary with no
    new compile. The operators in `deny`, such as "mean", stay with Paddle, as do those that braze
    lacks. With `strict` that is an error. Without `function`, this gives a decorator.
    """
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, deny=deny, strict=strict)
    static = StaticFunction(function, input_spec, deny, strict)
    return StaticLayer(function, static) if isinstance(function, paddle.nn.Layer) else static
