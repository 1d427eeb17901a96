"""PyTorch's assertions, as conditions that an artifact checks when it runs."""

from typing import Any

import torch

from braze._native import Builder, DType, Value

aten = torch.ops.aten

# The first argument of each of these must be true.
CONDITIONS = (aten._assert_scalar.default, aten._assert_async.default, aten._assert_async.msg)
# These restate what tracing knew of a tensor's type, or only inform the tracer.
REMARKS = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


def is_assertion(target: object) -> bool:
    return target in CONDITIONS or target in REMARKS


def require(builder: Builder, condition: Any, description: str) -> None:
    """Makes a run fail, with `description` in its message, unless `condition` holds."""
    if not isinstance(condition, Value):
        condition = builder.integer(DType.bool, bool(condition))
    builder.set_origin(description)
    # The builder checks whatever it has assumed of a shape.
    builder.iota(condition.cast(DType.bool).truth_of()).assuming_shape([1])
