"""Checks that a PyTorch tensor's memory really holds its elements, which DLPack does not check."""

import sys
from typing import Any

from braze._native import Error


def readable(name: str, tensor: Any) -> Any:
    """The input `tensor`, or a copy of it if PyTorch has put off negating or conjugating it."""
    return tensor.resolve_conj().resolve_neg() if _is_lazy("input", name, tensor) else tensor


def writable(name: str, tensor: Any) -> Any:
    """Returns the output `tensor`, or raises if writing its memory would not set its elements."""
    if _is_lazy("output", name, tensor):
        raise Error(f"output '{name}' is a lazily negated or conjugated view of its memory")
    return tensor


def _is_lazy(role: str, name: str, tensor: Any) -> bool:
    """Whether a negation or conjugation is pending. Raises if no memory holds the elements."""
    # DLPack exports a subclass's underlying tensor, so inspect that and bypass any overrides.
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        if obstacle := _obstacle(tensor):
            raise Error(f"{role} '{name}' has no memory that holds its elements: {obstacle}")
        return bool(tensor.is_neg() or tensor.is_conj())


def _obstacle(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"it is a {type(tensor).__name__}, which computes them itself"
    if tensor.is_meta:
        return "it is on the meta device"
    if tensor.is_nested or tensor.layout != torch.strided:
        return "it is nested" if tensor.is_nested else f"its layout is {tensor.layout}"
    try:
        storage = tensor.untyped_storage()
        held = storage.nbytes() if storage.data_ptr() else 0
    except RuntimeError:  # As for the wrappers of torch.func.
        return "it has no storage"
    if held < (needed := _reach(tensor) * tensor.element_size()):
        return f"its storage has {held} of the {needed} bytes that they need"
    return None


def _reach(tensor: Any) -> int:
    """The number of elements that the tensor's storage must have, counting its offset."""
    count: int = tensor.numel()
    if count == 0:
        return 0
    if not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        count = 1 + sum((size - 1) * stride for size, stride in steps)
    return count + int(tensor.storage_offset())
