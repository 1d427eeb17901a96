"""ATen's operators as formulas over braze's composites. Importing a module registers its own."""

from braze._torch.ops import (
    bags,
    creation,
    distances,
    elementwise,
    indexing,
    inverses,
    movement,
    products,
    random,
    reductions,
    strides,
)
from braze._torch.ops.call import LOWERINGS

__all__ = [
    "LOWERINGS",
    "bags",
    "creation",
    "distances",
    "elementwise",
    "indexing",
    "inverses",
    "movement",
    "products",
    "random",
    "reductions",
    "strides",
]
