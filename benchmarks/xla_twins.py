"""The fusion workloads and the parts of models, written in JAX, so that XLA can race too."""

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


def qk_head_norm(q: Array, k: Array, q_weight: Array, k_weight: Array) -> tuple[Array, ...]:
    return tuple(
        (rms(x.reshape(*x.shape[:2], -1, 128), -1, 1e-6) * w).swapaxes(1, 2)
        for x, w in ((q, q_weight), (k, k_weight))
    )


def expert_router(logits: Array) -> tuple[Array, ...]:
    weights, experts = lax.top_k(nn.softmax(logits), 2)
    return weights / weights.sum(-1, keepdims=True), experts


def channels_first_layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
    return normalize(x, 1, 1e-6) * gamma[:, None, None] + beta[:, None, None]


def gelu_response_norm(x: Array, gamma: Array, beta: Array) -> Array:
    x = nn.gelu(x, approximate=False)
    norm = jnp.sqrt((x * x).sum((1, 2), keepdims=True))
    return gamma * (x * (norm / (norm.mean(-1, keepdims=True) + 1e-6))) + beta + x


def shifted_windows(x: Array, gamma: Array, beta: Array) -> Array:
    image = (normalize(x, -1) * gamma + beta).reshape(-1, 56, 56, 96)
    windows = jnp.roll(image, (-3, -3), (1, 2)).reshape(-1, 8, 7, 8, 7, 96).swapaxes(2, 3)
    return windows.reshape(-1, 49, 96)


def box_decoding(x: Array, grid: Array, anchors: Array) -> Array:
    x = x.reshape(-1, 3, 85, 80, 80).transpose(0, 1, 3, 4, 2)
    centre, size, scores = jnp.split(nn.sigmoid(x), [2, 4], -1)
    boxes = jnp.concatenate(((centre * 2 + grid) * 8, (size * 2) ** 2 * anchors, scores), -1)
    return boxes.reshape(-1, 3 * 80 * 80, 85)


def pixel_shuffle_prelu(x: Array, slope: Array) -> Array:
    batch, _, height, width = x.shape
    x = x.reshape(batch, -1, 2, 2, height, width).transpose(0, 1, 4, 2, 5, 3)
    return nn.leaky_relu(x.reshape(batch, -1, 2 * height, 2 * width), slope)


def bias_gelu_backward(dy: Array, x: Array, bias: Array) -> tuple[Array, ...]:
    x = x + bias
    tanh = jnp.tanh(0.79788456 * x * (1 + 0.044715 * x * x))
    slope = (1 - tanh * tanh) * (0.79788456 + 0.1070322243 * x * x)
    dx = dy * (0.5 * x * slope + 0.5 * (1 + tanh))
    return dx, dx.sum(0)


def image_preprocessing(pixels: Array, mean: Array, std: Array) -> Array:
    planes = pixels.transpose(0, 3, 1, 2).astype(mean.dtype) / 255
    return (planes - mean[:, None, None]) / std[:, None, None]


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
    "sampling_softmax": lambda z, temperature: nn.softmax(z / temperature[:, None]),
    "layer_norm_backward": layer_norm_backward,
    "rotary_embedding": rotary_embedding,
    "group_norm_silu": group_norm_silu,
    "adamw_step": adamw_step,
    "laplace_kl": laplace_kl,
    "sequence_mask_mean_pool": sequence_mask_mean_pool,
    "lstm_gates": lstm_gates,
    "qk_head_norm": qk_head_norm,
    "expert_router": expert_router,
    "channels_first_layer_norm": channels_first_layer_norm,
    "gelu_response_norm": gelu_response_norm,
    "shifted_windows": shifted_windows,
    "box_decoding": box_decoding,
    "pixel_shuffle_prelu": pixel_shuffle_prelu,
    "bias_gelu_backward": bias_gelu_backward,
    "image_preprocessing": image_preprocessing,
}


def build(name: str, inputs: Iterable[ArrayLike]) -> Call:
    compiled, arrays = jax.jit(TWINS[name]), [jnp.asarray(x) for x in inputs]
    return lambda: jax.block_until_ready(compiled(*arrays))
