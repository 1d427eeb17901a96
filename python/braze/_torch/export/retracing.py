"""Traces a program again, into the functional operators that `torch.compile` hands to braze."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses import FakeTensorMode
from torch.export import _patches
from torch.export._trace import _ignore_backend_decomps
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


@contextmanager
def _portable_rules(options: Options) -> Iterator[None]:
    """No operator of a vendor's library, and a recurrent layer as a loop, not unrolled."""
    with ExitStack() as stack:
        # The rules are the whole process's, and `torch.compile` traces under this lock.
        stack.enter_context(torch._dynamo.convert_frame.compile_lock)
        stack.enter_context(_ignore_backend_decomps())
        stack.enter_context(own_rules(options))
        stack.enter_context(_patches.register_lstm_while_loop_decomposition())
        stack.enter_context(_patches.register_gru_while_loop_decomposition())
        yield


def retrace(graph: GraphModule, inputs: Sequence[Any], mode: FakeTensorMode) -> Retraced:
    options = Options(strict=True)
    try:
        with _portable_rules(options), mode, torch.no_grad():
            module, signature = aot_export_module(
                _Opaque(graph), inputs, decompositions=decompositions(options), trace_joint=False
            )
    except Exception as error:
        raise Error(f"PyTorch cannot decompose the program: {cause_of(error)}") from error
    written = [signature.user_inputs.index(x) for x in signature.user_inputs_to_mutate.values()]
    assert isinstance(module, GraphModule)
    return Retraced(module, written)
