"""A traced program as a sequence of segments, ready to call."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import paddle

from braze._compiler import Precision
from braze._native import Error
from braze._paddle.arguments import is_on_host
from braze._paddle.fallback import Fallback
from braze._paddle.lowering import Lowering, OperationError
from braze._paddle.overlap import overlap
from braze._paddle.partition import Partition, Segment
from braze._paddle.recording import Recording
from braze._paddle.region import Context, Region
from braze._paddle.trace import Id, Trace
from braze._paddle.views import Aliasing

_log = logging.getLogger("braze.paddle")


class Options(NamedTuple):
    denied: frozenset[str]
    strict: bool
    precision: Precision


def _settle(trace: Trace, partition: Partition) -> list[Segment]:
    """Partitions until every compiled segment builds. Only building shows what braze refuses."""
    while True:
        segments = partition.segments()
        failures: dict[int, OperationError] = {}
        for segment in segments:
            try:
                if segment.is_compiled:
                    Lowering(trace, segment, is_general=True)
            except OperationError as error:
                failures[error.position] = error
        if not failures:
            return segments
        for position, failure in failures.items():
            partition.left[position] = str(failure).removeprefix(f"{trace.operations[position]}: ")


def _state_of(tensors: Collection[paddle.Tensor]) -> list[tuple[Any, ...]]:
    return [
        (x.dtype, x.stop_gradient, x.shape, x._is_initialized() and is_on_host(x)) for x in tensors
    ]


class Program:
    def __init__(self, recording: Recording, options: Options) -> None:
        trace = Trace(recording)
        aliasing = Aliasing(trace)
        self._trace = trace = Trace(recording) if aliasing.has_changed_program else trace
        self._parameter_state = _state_of(trace.parameters.values())
        for tensor in trace.parameters.values():
            if not is_on_host(tensor):
                raise Error(f"'{tensor.name}' is on {tensor.place}: braze.paddle runs on the CPU")
        differentiates = paddle.is_grad_enabled()
        partition = Partition(trace, options.denied, differentiates=differentiates)
        segments = _settle(trace, partition)
        self.left = {str(trace.operations[i]): why for i, why in sorted(partition.left.items())}
        if self.left:
            listed = "".join(f"\n  {operation}: {why}" for operation, why in self.left.items())
            if options.strict:
                raise Error(f"strict is set, but these would stay with Paddle:{listed}")
            _log.warning("these stay with Paddle:%s", listed)

        endpoints = {*trace.inputs, *trace.parameters}
        self._mutable = {trace.owner(id) for s in segments for id in s.overwritten} & endpoints
        self._contiguous = [
            id for id in endpoints if any(map(trace.pir_values[id].is_same, aliasing.reshaped))
        ]
        # Parameters are the same tensors in every call, and arguments are not.
        pairs = [(a, b) for a in self._mutable for b in endpoints & trace.used if a != b]
        self._check_apart(
            [pair for pair in pairs if {*pair} <= trace.parameters.keys()], trace.parameters
        )
        self._disjoint = [pair for pair in pairs if not {*pair} <= trace.parameters.keys()]
        for id, result in trace.results.items():
            owner = trace.owner(id)
            if (
                differentiates
                and id != owner
                and owner in trace.inputs
                and not result.stops_gradient
            ):
                raise Error(f"{trace.name_of(owner)} is changed in place, which loses its gradient")
        segments = [s for s in segments if s.outputs or s.overwritten or not s.is_compiled]
        compiled = {id for segment in segments if segment.is_compiled for id in segment.outputs}
        self.segments: list[Region | Fallback] = [
            Region(
                trace, segment, Context(differentiates, self._mutable, compiled, options.precision)
            )
            if segment.is_compiled
            else Fallback(trace, segment, differentiates)
            for segment in segments
        ]
        self._reads = [[trace.owner(id) for id in segment.inputs] for segment in segments]
        self._outputs = [trace.owner(id) for id in trace.outputs]
        last_reads = {id: i for i, reads in enumerate(self._reads) for id in reads}
        self._freed = [
            {id for id in reads if last_reads[id] == i} - self._mutable - set(self._outputs)
            for i, reads in enumerate(self._reads)
        ]

    @property
    def compiles(self) -> int:
        return sum(
            len(segment.compiled) for segment in self.segments if isinstance(segment, Region)
        )

    def is_current(self) -> bool:
        """False once a guard fails, or a parameter is cast, moved, resized or frozen."""
        return self._trace.guards.hold() and (
            _state_of(self._trace.parameters.values()) == self._parameter_state
        )

    def _check_apart(self, pairs: list[tuple[Id, Id]], given: Mapping[Id, paddle.Tensor]) -> None:
        for written, other in pairs:
            if overlap(given[written], given[other]):
                first, second = map(self._trace.name_of, (written, other))
                raise Error(f"{first} is changed in place, so it cannot share memory with {second}")

    def __call__(self, tensors: Sequence[paddle.Tensor]) -> Any:
        trace = self._trace
        given = trace.parameters | dict(zip(trace.inputs, tensors, strict=True))
        self._check_apart(self._disjoint, given)
        for id in self._contiguous:
            if not given[id].is_contiguous():
                raise Error(
                    f"{trace.name_of(id)} must be contiguous: it shares a write with its reshape"
                )
        values = given.copy()
        for segment, reads, freed in zip(self.segments, self._reads, self._freed, strict=True):
            for id, tensor in segment([values[id] for id in reads]).items():
                values[trace.owner(id)] = tensor
            for id in freed:
                del values[id]
        for id in self._mutable:
            if values[id] is not given[id]:
                with paddle.no_grad():
                    paddle.assign(values[id], given[id].detach())
        return trace.returned([values[id] for id in self._outputs])
