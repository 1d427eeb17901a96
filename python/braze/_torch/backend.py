"""What `torch.compile(model, backend="braze")` calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from braze._torch.decompositions import decompositions
from braze._torch.options import Options
from braze._torch.program import compile_graph


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    """Every `mode` compiles alike. `options` are the fields of `Options`."""
    settings = Options.parse(options or {})
    compiler = aot_autograd(
        fw_compiler=partial(compile_graph, options=settings),
        decompositions=decompositions(settings),
        partition_fn=min_cut_rematerialization_partition,
    )
    return compiler(module, example_inputs)
