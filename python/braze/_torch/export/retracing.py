"""Traces a program again, into the functional operators that `torch.compile` hands to braze."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule

from braze._native import Error
from braze._torch.decompositions import decompositions
from braze._torch.export.failures import cause_of
from braze._torch.options import Options
from braze._torch.tracing import own_rules


class Retraced(NamedTuple):
    module: GraphModule
    """Takes the program's inputs. Gives the new values of those it writes to, then its outputs."""
    written: list[int]
    """The position of each input that it writes to."""


class _Opaque(torch.nn.Module):
    """Hides a graph, lest PyTorch tie the symbols that it finds to those recorded there."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__()
        self._run = graph.forward

    def forward(self, *inputs: Any) -> Any:
        return self._run(*inputs)


def retrace(graph: GraphModule, inputs: Sequence[Any], mode: FakeTensorMode) -> Retraced:
    options = Options(strict=True)
    try:
        with torch._dynamo.convert_frame.compile_lock, own_rules(options), mode, torch.no_grad():
            module, signature = aot_export_module(
                _Opaque(graph), inputs, decompositions=decompositions(options), trace_joint=False
            )
    except Exception as error:
        raise Error(f"PyTorch cannot decompose the program: {cause_of(error)}") from error
    written = [signature.user_inputs.index(x) for x in signature.user_inputs_to_mutate.values()]
    return Retraced(module, written)
