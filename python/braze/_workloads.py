"""The subgraphs that speed is measured on: PyTorch functions, with float32 inputs.

They are in the package because `braze.gpu_check` races them, as `benchmarks/race.py` does on a CPU.
"""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, randn
from torch.nn import functional

# A "fusion" workload has no matrix product.
Kind = Literal["fusion", "matrix"]
# The symbolic axes of one input, and their names.
Axes = Mapping[int, str]
Results = Tensor | tuple[Tensor, ...]
Function = Callable[..., Results]
# A function, and its inputs at the measured size.
Instance = tuple[Function, tuple[Tensor, ...]]
Maker = Callable[[], Instance]


class Workload(NamedTuple):
    kind: Kind
    make: Maker
    dynamic: Sequence[Axes]


WORKLOADS: dict[str, Workload] = {}


def workload(kind: Kind, dynamic: Sequence[Axes]) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        WORKLOADS[make.__name__] = Workload(kind, make, dynamic)
        return make

    return register


def as_tuple(results: object) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def by_name(inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    """As `to_onnx` names them."""
    return {f"in{i}": x for i, x in enumerate(inputs)}


def to_onnx(function: Function, inputs: Sequence[Tensor], dynamic: Sequence[Axes]) -> bytes:
    """Traces `function`. PyTorch needs the `onnx` package for this."""

    class Wrapper(torch.nn.Module):
        def forward(self, *inputs: Tensor) -> Results:
            return function(*inputs)

    file: Any = io.BytesIO()
    names = list(by_name(inputs))
    torch.onnx.export(
        Wrapper(),
        tuple(inputs),
        file,
        input_names=names,
        dynamic_axes=dict(zip(names, dynamic, strict=True)),
        dynamo=False,
        opset_version=17,
    )
    return bytes(file.getbuffer())


ROWS = {0: "rows"}
TOKENS = {0: "batch", 1: "seq"}


@workload("fusion", [TOKENS, {}])
def rms_norm_leading_axes() -> Instance:
    def fn(x: Tensor, w: Tensor) -> Results:
        return torch.rsqrt(x.pow(2).mean((0, 1), keepdim=True) + 1e-5) * x * w

    return fn, (randn(2, 150, 4096), randn(4096))


@workload("fusion", [TOKENS, TOKENS, {}])
def residual_rms_norm() -> Instance:
    def fn(x: Tensor, residual: Tensor, w: Tensor) -> Results:
        h = x + residual
        return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6) * w, h

    return fn, (randn(2, 64, 4096), randn(2, 64, 4096), randn(4096))


@workload("fusion", [{}, {}])
def rms_norm_one_token() -> Instance:
    def fn(x: Tensor, w: Tensor) -> Results:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w

    return fn, (randn(1, 1, 4096), randn(4096))


@workload("fusion", [TOKENS, TOKENS, {}, {}, {}])
def bias_residual_layer_norm() -> Instance:
    def fn(x: Tensor, residual: Tensor, bias: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.layer_norm(x + bias + residual, (768,), gamma, beta)

    return fn, (randn(8, 128, 768), randn(8, 128, 768), randn(768), randn(768), randn(768))


@workload("fusion", [ROWS, ROWS, {}])
def layer_norm_backward() -> Instance:
    def fn(dy: Tensor, x: Tensor, gamma: Tensor) -> Results:
        centred = x - x.mean(-1, keepdim=True)
        rstd = torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)
        xhat, g = centred * rstd, dy * gamma
        dx = (g - g.mean(-1, keepdim=True) - xhat * (g * xhat).mean(-1, keepdim=True)) * rstd
        return dx, (dy * xhat).sum(0), dy.sum(0)

    return fn, (randn(1024, 768), randn(1024, 768), randn(768))


@workload("fusion", [{0: "batch", 2: "seq", 3: "seq"}, {0: "batch", 3: "seq"}])
def masked_softmax() -> Instance:
    def fn(scores: Tensor, keep: Tensor) -> Results:
        return torch.softmax((scores * 0.125).masked_fill(~keep, -1e9), -1)

    return fn, (randn(8, 12, 128, 128), torch.rand(8, 1, 1, 128) > 0.2)


@workload("fusion", [ROWS, ROWS])
def cross_entropy() -> Instance:
    def fn(logits: Tensor, labels: Tensor) -> Results:
        return -torch.log_softmax(logits, -1).gather(1, labels[:, None]).mean()

    return fn, (randn(128, 32000), torch.randint(32000, (128,)))


@workload("fusion", [ROWS, {}])
def bias_gelu() -> Instance:
    def fn(x: Tensor, bias: Tensor) -> Results:
        return functional.gelu(x + bias)

    return fn, (randn(512, 3072), randn(3072))


@workload("fusion", [ROWS])
def swiglu() -> Instance:
    def fn(x: Tensor) -> Results:
        return functional.silu(x[:, :4096]) * x[:, 4096:]

    return fn, (randn(256, 8192),)


@workload("fusion", [{1: "seq"}, {0: "seq"}, {0: "seq"}])
def rotary_embedding() -> Instance:
    def fn(x: Tensor, cos: Tensor, sin: Tensor) -> Results:
        x = x.transpose(1, 2)
        rotated = torch.cat((-x[..., 64:], x[..., :64]), -1)
        return (x * cos + rotated * sin).contiguous()

    return fn, (randn(1, 256, 32, 128), randn(256, 128), randn(256, 128))


@workload("fusion", [TOKENS, {}, {}, {}, {}])
def embedding_layer_norm() -> Instance:
    def fn(ids: Tensor, words: Tensor, positions: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.layer_norm(
            functional.embedding(ids, words) + positions[: ids.shape[1]], (768,), gamma, beta
        )

    ids = torch.randint(8000, (8, 128))
    return fn, (ids, randn(8000, 768), randn(512, 768), randn(768), randn(768))


@workload("fusion", [{0: "batch"}, {}, {}])
def batch_norm_relu() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        var, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
        return torch.relu((x - mean) * torch.rsqrt(var + 1e-5) * gamma + beta)

    return fn, (randn(8, 64, 56, 56), randn(64, 1, 1), randn(64, 1, 1))


@workload("fusion", [{0: "batch"}, {}, {}])
def group_norm_silu() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.silu(functional.group_norm(x, 32, gamma, beta))

    return fn, (randn(2, 320, 48, 48), randn(320), randn(320))


@workload("fusion", [ROWS] * 4)
def adamw_step() -> Instance:
    def fn(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Results:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g * g
        return p * 0.9999 - 1e-3 * (m / 0.65) / (torch.sqrt(v / 0.01) + 1e-8), m, v

    return fn, (randn(768, 768), randn(768, 768), randn(768, 768), torch.rand(768, 768))


@workload("fusion", [ROWS] * 4)
def laplace_kl() -> Instance:
    def fn(loc_p: Tensor, scale_p: Tensor, loc_q: Tensor, scale_q: Tensor) -> Results:
        ratio, distance = scale_p / scale_q, (loc_p - loc_q).abs()
        return (distance / scale_q + ratio * torch.exp(-distance / scale_p) - ratio.log() - 1).sum(
            -1
        )

    shape = (1024, 500)
    return fn, (randn(shape), torch.rand(shape) + 0.5, randn(shape), torch.rand(shape) + 0.5)


@workload("fusion", [TOKENS, {0: "batch"}])
def sequence_mask_mean_pool() -> Instance:
    def fn(x: Tensor, lengths: Tensor) -> Results:
        positions = torch.arange(x.shape[1], device=x.device)
        mask = (positions < lengths[:, None]).to(x.dtype)[..., None]
        pooled = (x * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
        return pooled * torch.rsqrt((pooled * pooled).sum(-1, keepdim=True))

    return fn, (randn(32, 128, 384), torch.randint(1, 129, (32,)))


@workload("fusion", [ROWS, ROWS])
def lstm_gates() -> Instance:
    def fn(gates: Tensor, cell: Tensor) -> Results:
        i, f, g, o = gates.split(650, -1)
        cell = torch.sigmoid(f) * cell + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(cell), cell

    return fn, (randn(20, 2600), randn(20, 650))


@workload("fusion", [{0: "batch"}, {0: "batch"}, {}])
def channels_last_scale_add() -> Instance:
    def fn(x: Tensor, y: Tensor, gamma: Tensor) -> Results:
        return (x + (y * gamma).permute(0, 3, 1, 2)).contiguous()

    return fn, (randn(4, 96, 56, 56), randn(4, 56, 56, 96), randn(96))


@workload("matrix", [{2: "seq"}] * 3)
def causal_attention() -> Instance:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Results:
        position = torch.arange(q.shape[2])
        scores = (q @ k.transpose(-1, -2)) / math.sqrt(64)
        scores = scores.masked_fill(position[None, :] > position[:, None], -math.inf)
        return torch.softmax(scores, -1) @ v

    return fn, tuple(randn(1, 12, 512, 64) for _ in range(3))


@workload("matrix", [ROWS])
def feed_forward() -> Instance:
    w1, b1, w2, b2 = randn(3072, 768) / 28, randn(3072), randn(768, 3072) / 55, randn(768)

    def fn(x: Tensor) -> Results:
        return x + functional.linear(functional.gelu(functional.linear(x, w1, b1)), w2, b2)

    return fn, (randn(128, 768),)


@workload("matrix", [{}])
def gated_mlp_one_token() -> Instance:
    gate, up, down = randn(1536, 576) / 24, randn(1536, 576) / 24, randn(576, 1536) / 39

    def fn(x: Tensor) -> Results:
        return x + functional.linear(
            functional.silu(functional.linear(x, gate)) * functional.linear(x, up), down
        )

    return fn, (randn(1, 576),)


@workload("matrix", [{0: "batch"}])
def residual_conv_block() -> Instance:
    w1, w2, b1, b2 = randn(64, 64, 3, 3) / 24, randn(64, 64, 3, 3) / 24, randn(64), randn(64)

    def fn(x: Tensor) -> Results:
        return torch.relu(
            x
            + functional.conv2d(
                torch.relu(functional.conv2d(x, w1, b1, padding=1)), w2, b2, padding=1
            )
        )

    return fn, (randn(2, 64, 56, 56),)
