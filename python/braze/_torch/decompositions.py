"""Which operators PyTorch rewrites into simpler ones before braze sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from braze._torch.attention_op import attention, attention_backward
from braze._torch.foreach import foreach_rules
from braze._torch.fused_layers import FUSED_LAYERS
from braze._torch.ops import LOWERINGS
from braze._torch.ops.borrowed import BORROWED
from braze._torch.options import Options

aten = torch.ops.aten

Table = dict[Any, Callable[..., Any]]

# The decompositions to add to PyTorch's table for core ATen.
_EXTRA = [
    *BORROWED,
    # In parts, so that the backward pass can normalise again from the saved statistics.
    aten._native_batch_norm_legit_functional,
    aten.native_layer_norm_backward,
    aten.native_group_norm_backward,
]


@functools.cache
def _known() -> Table:
    table = {**core_aten_decompositions(), **get_decompositions(_EXTRA), **dict(foreach_rules())}
    # The stock table decomposes this, but not its backward, which then reads the attention weights
    # as if they were the log of their sum: the loss is right, and every gradient wrong.
    table.pop(aten._scaled_dot_product_flash_attention_for_cpu.default, None)
    return {operator: rule for operator, rule in table.items() if operator not in LOWERINGS}


def _allowed(table: Table, options: Options) -> Table:
    return {operator: rule for operator, rule in table.items() if options.may_decompose(operator)}


def _on_a_cpu(rule: Callable[..., Any], x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return rule(x, *args, **kwargs) if x.is_cpu and not x.is_nested else NotImplemented


def compiles_attention(options: Options) -> bool:
    """Whether braze's own attention operator may be used, which PyTorch could not run."""
    return options.may_fuse(attention) and options.may_fuse(attention_backward)


def strict_rules(options: Options) -> Table:
    """For strict mode only. Otherwise PyTorch's own kernels run these layers on a GPU."""
    return _allowed(FUSED_LAYERS, options) if options.strict else {}


def decompositions(options: Options) -> Table:
    layers = FUSED_LAYERS if compiles_attention(options) else {}
    on_a_cpu = {operator: functools.partial(_on_a_cpu, rule) for operator, rule in layers.items()}
    return _allowed(_known() | on_a_cpu, options) | strict_rules(options)
