"""Runs a compiled segment on Paddle's tensors, as one node of Paddle's autograd."""

from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import paddle
from paddle.autograd import PyLayer

from braze import _compiler, _native
from braze._compiler import Precision
from braze._executable import Executable, Kernel, TensorSpec
from braze._native import Error, Model
from braze._paddle.lowering import Lowering, Passes, flag_name, seed_name
from braze._paddle.partition import Segment
from braze._paddle.trace import Id, Trace

_HOST = paddle.CPUPlace()
# This binding skips the checks of `paddle.empty`, which take longer than a small kernel.
_empty = vars(paddle._C_ops)["empty"]

Named = dict[str, paddle.Tensor]
# A gradient is None if the loss does not depend on the tensor.
Gradient: TypeAlias = paddle.Tensor | None


class Context(NamedTuple):
    """What a region has to know of the program around it."""

    differentiates: bool
    volatile: Collection[Id]
    """The inputs that change before the backward pass."""
    compiled: Collection[Id]
    """The values that regions make."""
    precision: Precision


def _dtype_of(spec: TensorSpec) -> paddle.dtype:
    """Paddle has no kernels for uint64, so it gets int64. Only random bits have that dtype."""
    dtype: paddle.dtype = getattr(paddle, spec.dtype.replace("uint64", "int64"))
    return dtype


class _Pass:
    def __init__(self, model: Model, precision: Precision) -> None:
        self._executable = Executable(
            model.compile(_compiler.options("native", precision=precision))
        )
        self.kernels: tuple[Kernel, ...] = self._executable.kernels or ()
        self.inputs = [spec.name for spec in self._executable.inputs]
        self.outputs = [spec.name for spec in self._executable.outputs]
        self._dtypes = [_dtype_of(spec) for spec in self._executable.inputs]
        dtypes = [_dtype_of(spec) for spec in self._executable.outputs]
        self._allocate = lambda position, shape: _empty(shape, dtypes[position], _HOST)

    def __call__(self, named: Named) -> list[paddle.Tensor]:
        tensors = [named[name] for name in self.inputs]
        if (dtypes := [x.dtype for x in tensors]) != self._dtypes:
            i = next(i for i, dtype in enumerate(dtypes) if dtype != self._dtypes[i])
            raise Error(f"{self.inputs[i]} is {dtypes[i]}, but Paddle traced {self._dtypes[i]}")
        # `contiguous()` would move the caller's own view to new memory, away from its base.
        dense = [x if x.is_contiguous() else x.detach().clone() for x in tensors]
        return self._executable._run_on_addresses(dense, self._allocate)


class _Backward:
    """A segment's backward pass, compiled for each set of outputs that a loss turns out to use."""

    def __init__(self, passes: Passes, context: Context) -> None:
        assert passes.backward is not None
        self._model = passes.backward
        self._passes = passes
        self._context = context
        self._by_used_outputs: dict[frozenset[Id], _Pass] = {}
        self.seeded = self._latest = frozenset(passes.seeded)
        given = {name(id) for id in passes.seeded for name in (seed_name, flag_name)}
        self.saved = [name for name in _native.input_names(self._model) if name not in given]
        """The inputs and results of the forward pass that the backward pass reads."""

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return self._pass_for(self._latest).kernels

    def _pass_for(self, used: frozenset[Id]) -> _Pass:
        if used not in self._by_used_outputs:
            flags = {flag_name(id): id in used for id in self.seeded}
            model = _native.with_flags(self._model, flags)
            self._by_used_outputs[used] = _Pass(model, self._context.precision)
        return self._by_used_outputs[used]

    def __call__(self, named: Named, used: frozenset[Id], are_leaves: list[bool]) -> list[Gradient]:
        self._latest = used
        gradients: list[Gradient] = [*self._pass_for(used)(named)]
        if used == self.seeded:
            return gradients
        reached = set().union(*(self._passes.reached[id] for id in used))
        for i, id in enumerate(self._passes.variables):
            # An input that one of Paddle's own operators made keeps its zeros: None would fail.
            if id not in reached and (are_leaves[i] or id in self._context.compiled):
                gradients[i] = None
        return gradients


class _Compiled:
    """A segment, compiled for ordinary sizes or for all."""

    def __init__(self, trace: Trace, passes: Passes, context: Context) -> None:
        self.outputs = passes.outputs
        self.forward = _Pass(passes.forward, context.precision)
        self.backward = _Backward(passes, context) if passes.backward is not None else None
        self._variables = [trace.name_of(id) for id in passes.variables]
        self._constant = [i for i, id in enumerate(passes.outputs) if id not in passes.seeded]
        self._first_seeded = passes.outputs.index(passes.seeded[0]) if passes.seeded else 0
        self._saved = self.backward.saved if self.backward is not None else []
        self._volatile = {trace.name_of(id) for id in context.volatile}
        self._is_random = "seed" in self.forward.inputs

    def __call__(self, named: Named) -> list[paddle.Tensor]:
        if self._is_random:
            named["seed"] = paddle.randint(0, 2**31 - 1, [2], "int32").view("int64").reshape([])
        variables = [named[name] for name in self._variables]
        if all(variable.stop_gradient for variable in variables):
            return self.forward(named)[: len(self.outputs)]
        call = _Call(self, named)
        # In a list, because `paddle.grad` fails on a separate argument that it does not need.
        outputs = _Node.apply(call, variables)  # type: ignore[no-untyped-call]
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        named.clear()
        outputs[self._first_seeded]._register_grad_hook(call.refuse_repeat)
        return outputs

    def run_forward(self, context: Any, named: Named) -> tuple[paddle.Tensor, ...]:
        results = self.forward(named)
        named.update(zip(self.forward.outputs, results, strict=True))
        # Detached, since an output that held its own node would never be freed.
        saved = [
            named[n].clone() if n in self._volatile else named[n].detach() for n in self._saved
        ]
        context.save_for_backward(*saved)
        context.versions = [tensor.inplace_version for tensor in saved]
        context.mark_non_differentiable(*[results[i] for i in self._constant])
        context.set_materialize_grads(False)
        outputs = tuple(results[: len(self.outputs)])
        context.types = [(y.shape, y.dtype) for y in outputs]
        context.are_leaves = [named[name].is_leaf for name in self._variables]
        return outputs

    def run_backward(self, context: Any, seeds: tuple[Gradient, ...]) -> list[Gradient]:
        assert self.backward is not None
        if paddle.is_grad_enabled():
            raise Error("a compiled function has no second derivative under Paddle's autograd")
        if any(seed is not None and not seed.is_dense() for seed in seeds):
            raise Error("a compiled function cannot take a sparse gradient")
        saved = context.saved_tensor() if self._saved else ()
        if [tensor.inplace_version for tensor in saved] != context.versions:
            raise Error("a tensor that the backward pass needs has been changed in place")
        named = dict(zip(self._saved, saved, strict=True))
        used: set[Id] = set()
        for id, seed, (shape, dtype) in zip(self.outputs, seeds, context.types, strict=True):
            if id in self.backward.seeded:
                named[seed_name(id)] = paddle.zeros(shape, dtype) if seed is None else seed
                used.update(() if seed is None else [id])
        return self.backward(named, frozenset(used), context.are_leaves)


class _Call:
    """Hides from autograd the tensors that have no gradient."""

    def __init__(self, compiled: _Compiled, named: Named) -> None:
        self.compiled = compiled
        self.named = named
        self.is_spent = False

    def refuse_repeat(self, _: paddle.Tensor) -> None:
        """Refuses a second backward pass. Paddle frees a PyLayer even under `retain_graph`."""
        if self.is_spent:
            raise Error("a call of a compiled function has only one backward pass")


class _Node(PyLayer):
    @staticmethod
    def forward(context: Any, call: _Call, variables: list[paddle.Tensor]) -> Any:
        context.call = call
        return call.compiled.run_forward(context, call.named)

    @staticmethod
    def backward(context: Any, *seeds: Gradient) -> Any:
        context.call.is_spent = True
        return (context.call.compiled.run_backward(context, seeds),)


class Region:
    def __init__(self, trace: Trace, segment: Segment, context: Context) -> None:
        self._trace = trace
        self._segment = segment
        self._context = context
        self._names = [trace.name_of(id) for id in segment.inputs]
        self._unknown_axes = [
            (trace.name_of(id), axis)
            for id in segment.inputs
            for axis, size in enumerate(trace.results[id].shape)
            if size < 0
        ]
        self.compiled: dict[bool, _Compiled] = {}
        """By whether the artifacts are the general ones."""
        self.latest: _Compiled | None = None
        self._is_always_general = False

    def __call__(self, tensors: list[paddle.Tensor]) -> dict[Id, paddle.Tensor]:
        named = dict(zip(self._names, tensors, strict=True))
        try:
            return self._run(self._is_always_general, named)
        except Error:
            if self._is_always_general or (self.compiled and not self._has_unusual_size(named)):
                raise
        self._is_always_general = not self.compiled
        return self._run(True, named)

    def _has_unusual_size(self, named: Named) -> bool:
        """Whether a 0 or a 1 may be why the usual artifacts refused a call."""
        return any(named[name].shape[axis] <= 1 for name, axis in self._unknown_axes)

    def _run(self, is_general: bool, named: Named) -> dict[Id, paddle.Tensor]:
        if is_general not in self.compiled:
            lowering = Lowering(self._trace, self._segment, is_general=is_general)
            passes = lowering.passes(self._context.differentiates)
            self.compiled[is_general] = _Compiled(self._trace, passes, self._context)
        compiled = self.latest = self.compiled[is_general]
        return dict(zip(compiled.outputs, compiled(named), strict=True))
