"""ATen's operators, as calls to the operator library. Importing a module registers them."""

import importlib
import pkgutil

from braze._torch.ops.call import LOWERINGS

__all__ = ["LOWERINGS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
