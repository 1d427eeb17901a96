"""ATen's operators as formulas over braze's composites. Importing a module registers its own."""

from braze._torch.ops import creation, elementwise, indexing, movement, products, random, reductions
from braze._torch.ops.call import LOWERINGS

__all__ = [
    "LOWERINGS",
    "creation",
    "elementwise",
    "indexing",
    "movement",
    "products",
    "random",
    "reductions",
]
