"""Runs a stage that stays with Paddle, as a program of its own under Paddle's autograd."""

import paddle
from paddle.base.dygraph.base import switch_to_static_graph
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer
from paddle.pir import CloneOptions, IrMapping

from braze._paddle.partition import Stage
from braze._paddle.trace import Id, Trace


@switch_to_static_graph  # type: ignore[untyped-decorator]
def _copy_out(trace: Trace, stage: Stage, outputs: list[Id]) -> PartialProgramLayer:
    program = paddle.static.Program()
    copies = IrMapping()
    inputs = []
    with paddle.static.program_guard(program):
        for id in stage.inputs:
            original = trace.pir_values[id]
            inputs.append(paddle.static.data(f"input_{id}", original.shape, original.dtype))
            inputs[-1].stop_gradient = original.stop_gradient
            copies.add(original, inputs[-1])
        for position in stage.operations:
            trace.pir_operations[position].clone(copies, CloneOptions(True, True, True))
    return PartialProgramLayer(
        program, inputs, [[copies.look_up(trace.pir_values[id]) for id in outputs]]
    )


class Fallback:
    def __init__(self, trace: Trace, stage: Stage, differentiates: bool) -> None:
        self.inputs = stage.inputs
        # Paddle runs no program without outputs, even for what it prints or overwrites.
        last = [r.id for r in trace.operations[stage.operations[-1]].results if r.is_tensor]
        self._outputs = stage.outputs or last[:1]
        self._overwritten = set(stage.overwritten)
        self._program = _copy_out(trace, stage, self._outputs)
        self._program.training = differentiates

    def __call__(self, tensors: list[paddle.Tensor]) -> dict[Id, paddle.Tensor]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        # An earlier region may have saved the original for its backward pass.
        changed = {id: inputs[id].clone() for id in self._overwritten}
        outputs = self._program(list((inputs | changed).values()))
        return changed | dict(zip(self._outputs, outputs, strict=True))
