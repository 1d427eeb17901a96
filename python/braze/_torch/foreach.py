"""The operators on lists of tensors that optimisers use, as one operator for each tensor."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from braze._torch.ops.call import aten

Rule = Callable[..., Any]


def _add_scaled_product(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, value: Any = 1) -> Any:
    if isinstance(value, torch.Tensor):
        return aten.addcmul(x, value * a, b)
    return aten.addcmul(x, a, b, value=value)


_PREFIX = "_foreach_"
# Where the operator on one tensor has another name, or takes its arguments otherwise.
_SPECIAL: dict[str, Rule] = {
    "addcdiv": lambda x, a, b, value=1: x + value * a / b,
    "addcmul": _add_scaled_product,
    "maximum": aten.clamp_min,
    "minimum": aten.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: x.to(dtype).abs().pow(ord).sum(),
    "zero": torch.zeros_like,
}
_PLAIN = """
    abs acos add asin atan ceil clamp_max clamp_min clone copy cos cosh div erf erfc exp expm1 floor
    frac lerp log log10 log1p log2 max mm mul neg pow reciprocal round rsqrt sigmoid sign sin sinh
    sqrt sub tan tanh trunc
"""


def _for_each(function: Rule, scalars_are_a_tensor: bool) -> Rule:
    def rule(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
        length = next(len(x) for x in args if isinstance(x, list | tuple))
        if scalars_are_a_tensor:
            args = (*args[:-1], args[-1].unbind())
        columns = [x if isinstance(x, list | tuple) else [x] * length for x in args]
        return [function(*row, **kwargs) for row in zip(*columns, strict=True)]

    return rule


def foreach_rules() -> Iterator[tuple[Any, Rule]]:
    for name in (*_PLAIN.split(), *_SPECIAL):
        packet = getattr(aten, _PREFIX + name, None)
        for overload in packet.overloads() if packet else ():
            if not overload.endswith("out"):
                has_scalars = name.startswith("addc") and overload == "Tensor"
                function = _SPECIAL.get(name) or getattr(aten, name)
                yield getattr(packet, overload), _for_each(function, has_scalars)
