"""Tells, in about a microsecond, whether a tensor still has the values that it once had."""

import ctypes
import functools
import weakref
from collections.abc import Iterable

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

# A tensor of up to this size is compared whole. Batch norms need that, because PyTorch's kernels
# update running statistics without counting a version.
_SMALL_BYTES = 8192
_SAMPLES = 16
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class _Lease:
    """Lives until a storage is freed, or a fused optimiser writes to it."""


_leases: weakref.WeakKeyDictionary[torch.UntypedStorage, _Lease] = weakref.WeakKeyDictionary()


def _end_leases(parameters: Iterable[torch.Tensor]) -> None:
    for x in parameters:
        if x.grad is not None and type(x) in _PLAIN_TYPES:
            _leases.pop(x.untyped_storage(), None)


# Dynamo traces the hooks of a compiled step, and cannot follow a storage.
_end_leases_untraced = torch.compiler.disable(_end_leases)


def _after_step(optimiser: Optimizer, *step_arguments: object) -> None:
    for group in optimiser.param_groups:
        if group.get("fused"):
            _end_leases_untraced(group["params"])


@functools.cache
def _watch_optimisers() -> None:
    """PyTorch's fused optimisers count no version, and a step may change only a few elements."""
    register_optimizer_step_post_hook(_after_step)


def can_fingerprint(x: object) -> bool:
    """Reading a GPU's memory would wait for its stream, and inference tensors count no versions."""
    return (
        isinstance(x, torch.Tensor)
        and type(x) in _PLAIN_TYPES
        and x.is_cpu
        and x.layout == torch.strided
        and not (x.is_nested or x.is_neg())
        and x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).is_contiguous()
        and 0 < x.nbytes <= x.untyped_storage().nbytes()
        and (x.nbytes <= _SMALL_BYTES or not x.is_inference())
    )


class Fingerprint:
    """Stands for the values of `x`, among tensors of its dtype, sizes and strides.

    It misses only a write to a large tensor that counts no version, as one through `.data` does
    not, and that changes none of the sampled words. It does not keep the tensor's memory alive.
    """

    __slots__ = ("_address", "_bytes", "_lease", "_memory", "_version")

    def __init__(self, x: torch.Tensor) -> None:
        _watch_optimisers()
        self._address = x.data_ptr()
        # Once the storage is freed, other values may come to lie at the same address.
        self._lease = weakref.ref(_leases.setdefault(x.untyped_storage(), _Lease()))
        self._memory = memoryview((ctypes.c_char * x.nbytes).from_address(self._address)).cast("B")
        self._version: int | None = None
        if x.nbytes > _SMALL_BYTES:
            self._version = x._version
            words = self._memory[: x.nbytes // 8 * 8].cast("Q")
            # The extra word keeps the samples from all lying in one column of a matrix.
            self._memory = words[:: len(words) // _SAMPLES + 1]
        self._bytes = self._memory.tobytes()

    def matches(self, x: torch.Tensor) -> bool:
        # The address comes first: only if it is that of `x` is the memory safe to read.
        return (
            x.data_ptr() == self._address
            and self._lease() is not None
            and (self._version is None or self._version == x._version)
            and self._memory.tobytes() == self._bytes
        )

    def is_outdated_by(self, x: torch.Tensor) -> bool:
        """Whether the values are gone. If `x` is just another tensor, they may be passed again."""
        return self._lease() is None or (x.data_ptr() == self._address and not self.matches(x))
