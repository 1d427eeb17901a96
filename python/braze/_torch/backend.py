"""What `torch.compile(model, backend="braze")` calls."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule
from torch.utils.checkpoint import CheckpointPolicy

from braze._torch.decompositions import decompositions
from braze._torch.ops import LOWERINGS
from braze._torch.options import Options
from braze._torch.program import compile_graph
from braze._torch.tracing import own_rules

_AUTOTUNE_SECONDS = 5


def _split_keeping_draws(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Splits forward from backward, and saves random draws: a region cannot replay them."""
    for node in joint.graph.nodes:
        lowering = LOWERINGS.get(node.target)
        if lowering and lowering.is_random and "recompute" in node.meta:
            for part in (node, *(x for x in node.users if x.target is operator.getitem)):
                part.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    """`options` are the fields of `Options`. The max-autotune modes tune, and others do not."""
    tunes = mode is not None and mode.startswith("max-autotune")
    settings = Options.parse({"tune_seconds": _AUTOTUNE_SECONDS if tunes else 0, **(options or {})})
    compiler = aot_autograd(
        fw_compiler=partial(compile_graph, options=settings),
        decompositions=decompositions(settings),
        partition_fn=_split_keeping_draws
        if settings.strict
        else min_cut_rematerialization_partition,
    )
    with own_rules(settings):
        return compiler(module, example_inputs)
