"""Whether two tensors have an element in common."""

from types import SimpleNamespace

import numpy as np
import paddle
from numpy.typing import NDArray


def _footprint(x: paddle.Tensor) -> NDArray[np.void]:
    size = x.element_size()
    interface = {
        "version": 3,
        "data": (x.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(x.shape),
        "strides": tuple(stride * size for stride in x.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlap(a: paddle.Tensor, b: paddle.Tensor) -> bool:
    if not a._is_shared_buffer_with(b) or 0 in (*a.shape, *b.shape):
        return False
    return np.shares_memory(_footprint(a), _footprint(b))
