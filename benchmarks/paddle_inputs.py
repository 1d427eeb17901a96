"""Inputs for Paddle programs, whose named sizes are unknown to the compiler, and their weights."""

from dataclasses import dataclass

import numpy as np
from paddle import nn
from paddle.static import InputSpec


@dataclass(frozen=True)
class Input:
    """Elements are uniform from `low` up to `high`."""

    shape: tuple[int | str, ...]
    dtype: str
    low: float
    high: float

    def spec(self, name: str) -> InputSpec:
        return InputSpec([None if isinstance(s, str) else s for s in self.shape], self.dtype, name)

    def sample(self, sizes: dict[str, int], random: np.random.Generator) -> np.ndarray:
        values = random.uniform(self.low, self.high, [sizes.get(s, s) for s in self.shape])
        return np.asarray(values if "float" in self.dtype else np.floor(values)).astype(self.dtype)


def real(*shape: int | str, low: float = -2, high: float = 2, dtype: str = "float32") -> Input:
    return Input(shape, dtype, low, high)


def whole(*shape: int | str, low: int = 0, high: int = 4, dtype: str = "int64") -> Input:
    return Input(shape, dtype, low, high)


def truth(*shape: int | str) -> Input:
    return Input(shape, "bool", 0, 2)


def randomize(layer: nn.Layer) -> nn.Layer:
    """Moves norms' scales and statistics, and biases, off the ones and zeros that hide mistakes."""
    random = np.random.default_rng(1)
    for tensor in layer.state_dict().values():
        if tensor.ndim == 1 and tensor.is_floating_point():
            values = tensor.numpy()
            tensor.set_value(
                (values + random.uniform(-0.3, 0.3, values.shape)).astype(values.dtype)
            )
    return layer
