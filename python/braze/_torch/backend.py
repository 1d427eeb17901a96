"""What `torch.compile(model, backend="braze")` calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from braze._torch.decompositions import decompositions
from braze._torch.flex import expand_flex_attention
from braze._torch.freezing import compile_frozen
from braze._torch.options import Options
from braze._torch.program import compile_graph
from braze._torch.saving import split_passes
from braze._torch.tracing import own_rules

_AUTOTUNE_SECONDS = 5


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
        inference_compiler=partial(compile_frozen, options=settings) if settings.freezing else None,
        decompositions=decompositions(settings),
        keep_inference_input_mutations=True,
        partition_fn=partial(split_passes, settings),
    )
    expand_flex_attention(module)
    with own_rules(settings):
        return compiler(module, example_inputs)
