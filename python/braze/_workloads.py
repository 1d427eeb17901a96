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

# Only a "matrix" workload has a matrix product. An "unseen" one is cut from a real model, to show
# whether schedules that were developed on the "fusion" ones generalise.
Kind = Literal["fusion", "unseen", "matrix"]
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


@workload("unseen", [TOKENS, TOKENS, {}, {}])
def qk_head_norm() -> Instance:
    def heads(x: Tensor, w: Tensor) -> Tensor:
        x = x.view(x.shape[0], x.shape[1], -1, 128)
        normed = w * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        return normed.transpose(1, 2).contiguous()

    def fn(q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor) -> Results:
        return heads(q, q_weight), heads(k, k_weight)

    return fn, (randn(1, 512, 2048), randn(1, 512, 1024), randn(128), randn(128))


@workload("unseen", [ROWS])
def expert_router() -> Instance:
    def fn(logits: Tensor) -> Results:
        weights, experts = torch.softmax(logits, -1).topk(2, -1)
        return weights / weights.sum(-1, keepdim=True), experts

    return fn, (randn(4096, 8),)


@workload("unseen", [{0: "batch"}, {0: "batch"}])
def sampling_softmax() -> Instance:
    def fn(logits: Tensor, temperature: Tensor) -> Results:
        return torch.softmax(logits / temperature[:, None], -1)

    return fn, (randn(1, 151936), torch.full((1,), 0.7))


@workload("unseen", [{0: "batch"}, {}, {}])
def channels_first_layer_norm() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        mean = x.mean(1, keepdim=True)
        var = (x - mean).pow(2).mean(1, keepdim=True)
        return gamma[:, None, None] * ((x - mean) / torch.sqrt(var + 1e-6)) + beta[:, None, None]

    return fn, (randn(1, 256, 64, 64), randn(256), randn(256))


@workload("unseen", [{0: "batch"}, {}, {}])
def gelu_response_norm() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        x = functional.gelu(x)
        norm: Tensor = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
        return gamma * (x * (norm / (norm.mean(-1, keepdim=True) + 1e-6))) + beta + x

    return fn, (randn(2, 28, 28, 768), randn(768), randn(768))


@workload("unseen", [{0: "batch"}, {}, {}])
def shifted_windows() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        image = functional.layer_norm(x, (96,), gamma, beta).view(-1, 56, 56, 96)
        windows = image.roll((-3, -3), (1, 2)).view(-1, 8, 7, 8, 7, 96).transpose(2, 3)
        return windows.reshape(-1, 49, 96)

    return fn, (randn(4, 3136, 96), randn(96), randn(96))


@workload("unseen", [{0: "batch"}, {}, {}])
def box_decoding() -> Instance:
    def fn(x: Tensor, grid: Tensor, anchors: Tensor) -> Results:
        x = x.view(-1, 3, 85, 80, 80).permute(0, 1, 3, 4, 2).contiguous()
        centre, size, scores = x.sigmoid().split([2, 2, 81], -1)
        boxes = torch.cat(((centre * 2 + grid) * 8, (size * 2) ** 2 * anchors, scores), -1)
        return boxes.view(-1, 3 * 80 * 80, 85)

    grid = torch.stack(torch.meshgrid([torch.arange(80) - 0.5] * 2, indexing="xy"), -1)
    anchors = torch.tensor([10.0, 13, 16, 30, 33, 23]).view(3, 1, 1, 2)
    return fn, (randn(1, 255, 80, 80), grid, anchors)


@workload("unseen", [{0: "batch", 2: "height", 3: "width"}, {}])
def pixel_shuffle_prelu() -> Instance:
    def fn(x: Tensor, slope: Tensor) -> Results:
        return functional.prelu(functional.pixel_shuffle(x, 2), slope)

    return fn, (randn(1, 256, 64, 64), torch.full((1,), 0.25))


@workload("unseen", [ROWS, ROWS, {}])
def bias_gelu_backward() -> Instance:
    def fn(dy: Tensor, x: Tensor, bias: Tensor) -> Results:
        x = x + bias
        tanh = torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x))
        slope = (1 - tanh * tanh) * (0.79788456 + 0.1070322243 * x * x)
        dx = dy * (0.5 * x * slope + 0.5 * (1 + tanh))
        return dx, dx.sum(0)

    return fn, (randn(1024, 3072), randn(1024, 3072), randn(3072))


@workload("unseen", [{0: "batch"}, {}, {}])
def image_preprocessing() -> Instance:
    def fn(pixels: Tensor, mean: Tensor, std: Tensor) -> Results:
        planes = pixels.permute(0, 3, 1, 2).contiguous().to(mean.dtype) / 255
        return (planes - mean[:, None, None]) / std[:, None, None]

    pixels = torch.randint(256, (8, 224, 224, 3), dtype=torch.uint8)
    return fn, (pixels, torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225]))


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
