"""The fusion workloads, written in JAX, so that XLA can race too."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
from jax import Array, lax, nn
from numpy.typing import ArrayLike
from timing import Call

Axes = int | tuple[int, ...]


def normalize(x: Array, axes: Axes, eps: float = 1e-5) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(axes, keepdims=True) + eps)


def rms(x: Array, axes: Axes, eps: float) -> Array:
    return x * lax.rsqrt((x * x).mean(axes, keepdims=True) + eps)


def layer_norm_backward(dy: Array, x: Array, gamma: Array) -> tuple[Array, ...]:
    centred = x - x.mean(-1, keepdims=True)
    rstd = lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    xhat, g = centred * rstd, dy * gamma
    dx = (g - g.mean(-1, keepdims=True) - xhat * (g * xhat).mean(-1, keepdims=True)) * rstd
    return dx, (dy * xhat).sum(0), dy.sum(0)


def rotary_embedding(x: Array, cos: Array, sin: Array) -> Array:
    x = x.swapaxes(1, 2)
    return x * cos + jnp.concatenate((-x[..., 64:], x[..., :64]), -1) * sin


def group_norm_silu(x: Array, gamma: Array, beta: Array) -> Array:
    y = normalize(x.reshape(x.shape[0], 32, -1), -1).reshape(x.shape)
    return nn.silu(y * gamma[:, None, None] + beta[:, None, None])


def adamw_step(p: Array, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p * 0.9999 - 1e-3 * (m / 0.65) / (jnp.sqrt(v / 0.01) + 1e-8), m, v


def laplace_kl(loc_p: Array, scale_p: Array, loc_q: Array, scale_q: Array) -> Array:
    ratio, distance = scale_p / scale_q, jnp.abs(loc_p - loc_q)
    return (distance / scale_q + ratio * jnp.exp(-distance / scale_p) - jnp.log(ratio) - 1).sum(-1)


def sequence_mask_mean_pool(x: Array, lengths: Array) -> Array:
    mask = (jnp.arange(x.shape[1]) < lengths[:, None]).astype(x.dtype)[..., None]
    pooled = (x * mask).sum(1) / jnp.maximum(mask.sum(1), 1e-9)
    return pooled * lax.rsqrt((pooled * pooled).sum(-1, keepdims=True))


def lstm_gates(gates: Array, cell: Array) -> tuple[Array, ...]:
    i, f, g, o = jnp.split(gates, 4, -1)
    cell = nn.sigmoid(f) * cell + nn.sigmoid(i) * jnp.tanh(g)
    return nn.sigmoid(o) * jnp.tanh(cell), cell


TWINS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "rms_norm_leading_axes": lambda x, w: rms(x, (0, 1), 1e-5) * w,
    "residual_rms_norm": lambda x, r, w: (rms(x + r, -1, 1e-6) * w, x + r),
    "rms_norm_one_token": lambda x, w: rms(x, -1, 1e-6) * w,
    "bias_residual_layer_norm": lambda x, r, b, g, beta: normalize(x + b + r, -1) * g + beta,
    "masked_softmax": lambda s, keep: nn.softmax(jnp.where(keep, s * 0.125, -1e9), -1),
    "cross_entropy": lambda z, y: -jnp.take_along_axis(nn.log_softmax(z), y[:, None], 1).mean(),
    "bias_gelu": lambda x, b: nn.gelu(x + b, approximate=False),
    "swiglu": lambda x: nn.silu(x[:, :4096]) * x[:, 4096:],
    "embedding_layer_norm": lambda i, w, p, g, b: normalize(w[i] + p[: i.shape[1]], -1) * g + b,
    "batch_norm_relu": lambda x, g, b: nn.relu(normalize(x, (0, 2, 3)) * g + b),
    "channels_last_scale_add": lambda x, y, g: x + (y * g).transpose(0, 3, 1, 2),
    "layer_norm_backward": layer_norm_backward,
    "rotary_embedding": rotary_embedding,
    "group_norm_silu": group_norm_silu,
    "adamw_step": adamw_step,
    "laplace_kl": laplace_kl,
    "sequence_mask_mean_pool": sequence_mask_mean_pool,
    "lstm_gates": lstm_gates,
}


def build(name: str, inputs: Iterable[ArrayLike]) -> Call:
    compiled, arrays = jax.jit(TWINS[name]), [jnp.asarray(x) for x in inputs]
    return lambda: jax.block_until_ready(compiled(*arrays))
