"""From a segment of a traced program to the models of its forward and backward passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from braze import _native
from braze._dim import LARGEST_SIZE
from braze._native import Builder, Dim, DType, Error, Model, PaddleScope, Value
from braze._paddle.partition import Segment
from braze._paddle.trace import Id, Trace


class OperationError(Error):
    """An operation cannot be compiled."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(reason)
        self.position = position


@contextmanager
def _blaming(position: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise OperationError(position, str(error)) from error


class Passes(NamedTuple):
    forward: Model
    backward: Model | None
    outputs: list[Id]
    """The first outputs of the forward pass. The rest are saved for the backward pass."""
    seeded: list[Id]
    """The outputs that have a gradient."""
    variables: list[Id]
    """The inputs that have a gradient, in the order of the backward pass's outputs."""
    reached: dict[Id, set[Id]]
    """For each of `seeded`, the variables that it may depend on."""


def seed_name(id: Id) -> str:
    return f"gradient of %{id}"


def flag_name(id: Id) -> str:
    """The name of the bool input that tells a backward pass whether this output has a gradient."""
    return f"use of %{id}"


class Lowering:
    """Builds a segment's operations. Raises `OperationError` at the first that braze refuses.

    Unless it `is_general`, an unknown size is neither a 1 that broadcasts nor a 0 that is copied.
    """

    def __init__(self, trace: Trace, segment: Segment, *, is_general: bool) -> None:
        self._trace = trace
        self._segment = segment
        self._model = Model()
        self._builder = Builder.of(self._model)
        self._scope = PaddleScope(self._builder)
        self._inputs: dict[Id, Value] = {}
        if not is_general:
            self._scope.assume_ordinary_sizes()
        # Skip uninitialised buffers, such as a recurrent layer's dropout state.
        unread = {
            id
            for id in segment.inputs
            if id not in trace.parameters or trace.parameters[id]._is_initialized()
        }
        for position in segment.operations:
            operation = trace.operations[position]
            with _blaming(position):
                for id in sorted(unread.intersection(operation.reads)):
                    unread.remove(id)
                    self._add_input(id)
                self._scope.build(operation)
                self._finish_results(operation)

    def _add_input(self, id: Id) -> None:
        result = self._trace.results[id]
        if result.dtype is None:
            raise Error(f"braze has no type for its operand %{id}")
        name = self._trace.name_of(id)
        shape = [
            Dim(size) if size >= 0 else Dim.named(f"{name}.{axis}", 0, LARGEST_SIZE)
            for axis, size in enumerate(result.shape)
        ]
        self._inputs[id] = self._builder.input(name, result.dtype, shape)
        self._scope.define(id, self._inputs[id])

    def _finish_results(self, operation: _native.PaddleOperation) -> None:
        in_place = {id for id, _ in operation.overwrites}
        for result in operation.results:
            if result.id not in self._trace.used or not result.is_tensor:
                continue
            value = self._scope.tensor(result.id)
            if result.stops_gradient and value.dtype.is_float and result.id not in in_place:
                self._scope.define(result.id, value.stop_gradient())

    def passes(self, differentiates: bool) -> Passes:
        changed = [id for id in self._scope.updated() if id in self._segment.inputs]
        owners = {self._trace.owner(id): id for id in [*changed, *self._segment.outputs]}
        outputs = list(owners.values())
        for id in outputs:
            self._builder.output(f"result %{id}", self._scope.tensor(id))

        endpoints = {*self._trace.inputs, *self._trace.parameters}
        seeded = [id for id in outputs if id not in endpoints and self._has_gradient(id)]
        variables = [id for id in self._inputs if self._has_gradient(id)]
        forward_only = Passes(self._model, None, outputs, [], [], {})
        if not differentiates or not seeded or not variables:
            return forward_only

        ys = [self._scope.tensor(id) for id in seeded]
        seeds = [
            self._builder.input(seed_name(id), y.dtype, y.shape)
            for id, y in zip(seeded, ys, strict=True)
        ]
        # A seed of zeros would turn an unused output's infinite slope into NaN.
        flags = [self._builder.input(flag_name(id), DType.bool, []) for id in seeded]
        ys = [flag.where(y, y.stop_gradient()) for flag, y in zip(flags, ys, strict=True)]
        found = _native.gradients_if_any(ys, [self._inputs[id] for id in variables], seeds)
        gradients = {id: g for id, g in zip(variables, found, strict=True) if g is not None}
        for id, gradient in gradients.items():
            self._builder.output(f"gradient for %{id}", gradient)
        forward, backward = _native.split_passes(self._model, len(seeds + flags), len(gradients))
        if not gradients:
            return forward_only._replace(forward=forward)
        return Passes(forward, backward, outputs, seeded, list(gradients), self._reached(seeded))

    def _reached(self, outputs: list[Id]) -> dict[Id, set[Id]]:
        owner = self._trace.owner
        sources = {owner(id): {id} for id in self._inputs}
        for position in self._segment.operations:
            operation = self._trace.operations[position]
            read = set().union(*(sources.get(owner(id), ()) for id in operation.reads))
            for result in operation.results:
                if (
                    not (result.is_tensor and result.stops_gradient)
                    or owner(result.id) != result.id
                ):
                    sources[owner(result.id)] = read
        return {id: sources.get(owner(id), set()) for id in outputs}

    def _has_gradient(self, id: Id) -> bool:
        result = self._trace.results[id]
        return result.dtype is not None and result.dtype.is_float and not result.stops_gradient
