"""Replaces rules that PyTorch applies above autograd, where no table of decompositions reaches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch._C import DispatchKey

from braze._torch.attention_op import attention, dropout_seed
from braze._torch.decompositions import compiles_attention, strict_rules
from braze._torch.ops.call import aten
from braze._torch.options import Options
from braze._torch.resizing import resize_linearly

Rule = Callable[..., Any]

_ATTENTION = aten.scaled_dot_product_attention.default
_RESIZES = (
    aten.upsample_bilinear2d.default,
    aten.upsample_bilinear2d.vec,
    aten.upsample_bicubic2d.default,
    aten.upsample_bicubic2d.vec,
)


def _resize(operator: Any, stock: Rule, image: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Leaves uint8 resizes undecomposed: eager uses fixed point, which `stock` does not match."""
    if image.dtype != torch.uint8:
        return stock(image, *args, **kwargs)
    if operator is operator.overloadpacket.vec:
        return operator._op_dk(DispatchKey.CompositeImplicitAutograd, image, *args, **kwargs)
    with torch._C._AutoDispatchBelowAutograd():
        return operator(image, *args, **kwargs)


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """With a dropout, PyTorch's attention for a CPU saves every weight for the backward pass."""
    if query.requires_grad or key.requires_grad or value.requires_grad:
        # The backward pass stores its scores unless the heads' widths are fixed, which `int` does.
        for x in (query, value):
            int(x.shape[-1])
    given = query, key, value, attn_mask, dropout_p, is_causal
    is_plain = (
        query.is_cpu
        and all(x.ndim == 4 and x.dtype == query.dtype for x in (key, value, query))
        and key.shape[:3] == value.shape[:3]
        and query.shape[0] == key.shape[0]
        and (query.shape[1] == key.shape[1] or options.get("enable_gqa", False))
        and not (is_causal and attn_mask is not None)
    )
    if not (isinstance(dropout_p, float) and dropout_p > 0 and is_plain):
        return _ATTENTION._op_dk(DispatchKey.CompositeImplicitAutograd, *given, **options)
    dropout = dropout_seed(query, dropout_p), dropout_p
    diagonal = 0 if is_causal else None
    scale = options.get("scale")
    return attention(query, key, value, attn_mask, *dropout, diagonal, scale, True)[0]


def _install(tables: dict[Any, dict[DispatchKey, Rule]]) -> None:
    for operator, kernels in tables.items():
        operator.py_kernels = kernels
        operator._dispatch_cache.clear()


@contextmanager
def own_rules(options: Options) -> Iterator[None]:
    """Installs braze's rules for the whole process, which is safe as Dynamo traces under a lock."""
    tables = {
        operator: {**operator.py_kernels, DispatchKey.Autograd: rule}
        for operator, rule in strict_rules(options).items()
    }
    if compiles_attention(options) and options.may_decompose(_ATTENTION):
        tables[_ATTENTION] = {
            **_ATTENTION.py_kernels,
            DispatchKey.CompositeImplicitAutograd: _attend,
        }
    for operator in _RESIZES:
        tables[operator] = kernels = dict(operator.py_kernels)
        for key in kernels.keys() & {DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd}:
            kernels[key] = partial(_resize, operator, kernels[key])
    stock = {operator: operator.py_kernels for operator in tables}
    _install(tables)
    try:
        # Every stock rule for linear resizing calls this one function.
        with patch("torch._decomp.decompositions._upsample_linear", resize_linearly):
            yield
    finally:
        _install(stock)
