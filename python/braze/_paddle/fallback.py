"""Runs a segment that stays with Paddle, as a program of its own under Paddle's autograd."""

import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer
from paddle.pir import CloneOptions, IrMapping

from braze._paddle.partition import Segment
from braze._paddle.trace import Id, Trace


def _copy_out(trace: Trace, segment: Segment, outputs: list[Id]) -> PartialProgramLayer:
    program = paddle.static.Program()
    copies = IrMapping()
    inputs = []
    with paddle.static.program_guard(program):
        for id in segment.inputs:
            original = trace.pir_values[id]
            value = paddle.static.data(f"input_{id}", original.shape, original.dtype)
            value.stop_gradient = original.stop_gradient
            inputs.append(value)
            # An earlier region may have saved the tensor itself for its backward pass.
            copies.add(original, paddle.assign(value) if id in segment.overwritten else value)
        for position in segment.operations:
            trace.pir_operations[position].clone(copies, CloneOptions(True, True, True))
    results = [copies.look_up(trace.pir_values[id]) for id in outputs]
    return PartialProgramLayer(program, inputs, [results])


class Fallback:
    def __init__(self, trace: Trace, segment: Segment, differentiates: bool) -> None:
        latest = {trace.owner(id): id for id in segment.overwritten}
        for position in segment.operations:
            for id, _ in trace.operations[position].overwrites:
                if trace.owner(id) in latest:
                    latest[trace.owner(id)] = id
        changed = list(latest.values())
        # Paddle skips a program that has no outputs, even one that prints.
        last = [r.id for r in trace.operations[segment.operations[-1]].results if r.is_tensor]
        self._outputs = changed + [id for id in segment.outputs if trace.owner(id) not in latest]
        self._outputs = self._outputs or last[:1]
        with paddle.base.framework._dygraph_guard(None):
            self._program = _copy_out(trace, segment, self._outputs)
        self._program.training = differentiates

    def __call__(self, tensors: list[paddle.Tensor]) -> dict[Id, paddle.Tensor]:
        return dict(zip(self._outputs, self._program(tensors), strict=True))
