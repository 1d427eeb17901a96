"""A traced program as a sequence of stages, ready to call."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import paddle

from braze._native import Error
from braze._paddle.arguments import is_on_host
from braze._paddle.fallback import Fallback
from braze._paddle.lowering import Lowering, OperationError, Variant
from braze._paddle.partition import Partition, Stage
from braze._paddle.region import Region
from braze._paddle.trace import Trace

_log = logging.getLogger("braze.paddle")


def _settle(trace: Trace, partition: Partition) -> list[Stage]:
    """Only building an operation shows whether braze takes its attributes and operands."""
    while True:
        stages = partition.stages()
        failures: dict[int, OperationError] = {}
        for stage in stages:
            try:
                if stage.is_compiled:
                    Lowering(trace, stage, Variant(is_general=True))
            except OperationError as error:
                failures[error.position] = error
        if not failures:
            return stages
        for position, failure in failures.items():
            if failure.needs is None:
                reason = str(failure).removeprefix(f"{trace.operations[position]}: ")
                partition.left[position] = reason
            else:
                partition.read_first(position, failure.needs)


def _state_of(tensors: Collection[paddle.Tensor]) -> list[tuple[Any, ...]]:
    return [
        (x.dtype, x.stop_gradient, x.shape, x._is_initialized() and is_on_host(x)) for x in tensors
    ]


class Program:
    def __init__(self, trace: Trace, denied: Collection[str], strict: bool) -> None:
        self._trace = trace
        self._parameter_state = _state_of(trace.parameters.values())
        for tensor in trace.parameters.values():
            if not is_on_host(tensor):
                raise Error(f"'{tensor.name}' is on {tensor.place}: braze.paddle runs on the CPU")
        partition = Partition(trace, denied)
        stages = _settle(trace, partition)
        self.left = {str(trace.operations[i]): why for i, why in sorted(partition.left.items())}
        if self.left:
            listed = "".join(f"\n  {operation}: {why}" for operation, why in self.left.items())
            if strict:
                raise Error(f"strict is set, but these would stay with Paddle:{listed}")
            _log.warning("these stay with Paddle:%s", listed)

        endpoints = {*trace.inputs, *trace.parameters}
        self._mutable = {trace.owner(id) for s in stages for id in s.overwritten} & endpoints
        differentiates = paddle.is_grad_enabled()
        for id, result in trace.results.items():
            owner = trace.owner(id)
            if (
                differentiates
                and id != owner
                and owner in trace.inputs
                and not result.stops_gradient
            ):
                raise Error(f"{trace.name_of(owner)} is changed in place, which loses its gradient")
        stages = [s for s in stages if s.outputs or s.overwritten or not s.is_compiled]
        self.stages: list[Region | Fallback] = [
            Region(trace, stage, differentiates, self._mutable)
            if stage.is_compiled
            else Fallback(trace, stage, differentiates)
            for stage in stages
        ]
        self._reads = [[trace.owner(id) for id in stage.inputs] for stage in stages]
        self._outputs = [trace.owner(id) for id in trace.outputs]
        last_reads = {id: i for i, reads in enumerate(self._reads) for id in reads}
        self._freed = [
            {id for id in reads if last_reads[id] == i} - self._mutable - set(self._outputs)
            for i, reads in enumerate(self._reads)
        ]

    def is_current(self) -> bool:
        """False once a layer's mode differs, or a parameter is cast, moved, resized or frozen."""
        return all(layer.training == mode for layer, mode in self._trace.modes.items()) and (
            _state_of(self._trace.parameters.values()) == self._parameter_state
        )

    def __call__(self, tensors: Sequence[paddle.Tensor]) -> Any:
        trace = self._trace
        given = trace.parameters | dict(zip(trace.inputs, tensors, strict=True))
        values = given.copy()
        for stage, reads, freed in zip(self.stages, self._reads, self._freed, strict=True):
            for id, tensor in stage([values[id] for id in reads]).items():
                values[trace.owner(id)] = tensor
            for id in freed:
                del values[id]
        for id in self._mutable:
            if values[id] is not given[id]:
                with paddle.no_grad():
                    paddle.assign(values[id], given[id].detach())
        return trace.returned([values[id] for id in self._outputs])
