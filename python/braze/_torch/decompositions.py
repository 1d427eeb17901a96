"""Which operators PyTorch rewrites into simpler ones before braze sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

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


def strict_rules(options: Options) -> Table:
    """Decompositions for strict mode only. Otherwise PyTorch's own kernels run these layers."""
    return _allowed(FUSED_LAYERS, options) if options.strict else {}


def decompositions(options: Options) -> Table:
    return _allowed(_known(), options) | strict_rules(options)
