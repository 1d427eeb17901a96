"""ATen's operators as formulas over braze's composites. Importing a module registers its own."""

from braze._torch.ops import (
    attention,
    batch_norm,
    convolution,
    creation,
    elementwise,
    indexing,
    movement,
    pooling,
    products,
    random,
    reductions,
)
from braze._torch.ops.call import LOWERINGS

__all__ = [
    "LOWERINGS",
    "attention",
    "batch_norm",
    "convolution",
    "creation",
    "elementwise",
    "indexing",
    "movement",
    "pooling",
    "products",
    "random",
    "reductions",
]
