"""The subgraphs that speed is measured on: PyTorch functions, with float32 inputs.

The fusion workloads are in the package, because `braze.gpu_check` checks their values on a card.
"""

import math

import torch
from torch import Tensor, randn
from torch.nn import functional

from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS
from braze.gpu_check.workload import ROWS, TOKENS, Instance, Results, Workloads

# Memory-bound parts of real models.
MODEL_PARTS = Workloads()
# The only workloads with a matrix product.
MATRIX_WORKLOADS = Workloads()


@MODEL_PARTS.add([TOKENS, TOKENS, {}, {}])
def qk_head_norm() -> Instance:
    def heads(x: Tensor, w: Tensor) -> Tensor:
        x = x.view(x.shape[0], x.shape[1], -1, 128)
        normed = w * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        return normed.transpose(1, 2).contiguous()

    def fn(q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor) -> Results:
        return heads(q, q_weight), heads(k, k_weight)

    return fn, (randn(1, 512, 2048), randn(1, 512, 1024), randn(128), randn(128))


@MODEL_PARTS.add([ROWS])
def expert_router() -> Instance:
    def fn(logits: Tensor) -> Results:
        weights, experts = torch.softmax(logits, -1).topk(2, -1)
        return weights / weights.sum(-1, keepdim=True), experts

    return fn, (randn(4096, 8),)


@MODEL_PARTS.add([{0: "batch"}, {0: "batch"}])
def sampling_softmax() -> Instance:
    def fn(logits: Tensor, temperature: Tensor) -> Results:
        return torch.softmax(logits / temperature[:, None], -1)

    return fn, (randn(1, 151936), torch.full((1,), 0.7))


@MODEL_PARTS.add([{0: "batch"}, {}, {}])
def channels_first_layer_norm() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        mean = x.mean(1, keepdim=True)
        var = (x - mean).pow(2).mean(1, keepdim=True)
        return gamma[:, None, None] * ((x - mean) / torch.sqrt(var + 1e-6)) + beta[:, None, None]

    return fn, (randn(1, 256, 64, 64), randn(256), randn(256))


@MODEL_PARTS.add([{0: "batch"}, {}, {}])
def gelu_response_norm() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        x = functional.gelu(x)
        norm: Tensor = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
        return gamma * (x * (norm / (norm.mean(-1, keepdim=True) + 1e-6))) + beta + x

    return fn, (randn(2, 28, 28, 768), randn(768), randn(768))


@MODEL_PARTS.add([{0: "batch"}, {}, {}])
def shifted_windows() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        image = functional.layer_norm(x, (96,), gamma, beta).view(-1, 56, 56, 96)
        windows = image.roll((-3, -3), (1, 2)).view(-1, 8, 7, 8, 7, 96).transpose(2, 3)
        return windows.reshape(-1, 49, 96)

    return fn, (randn(4, 3136, 96), randn(96), randn(96))


@MODEL_PARTS.add([{0: "batch"}, {}, {}])
def box_decoding() -> Instance:
    def fn(x: Tensor, grid: Tensor, anchors: Tensor) -> Results:
        x = x.view(-1, 3, 85, 80, 80).permute(0, 1, 3, 4, 2).contiguous()
        centre, size, scores = x.sigmoid().split([2, 2, 81], -1)
        boxes = torch.cat(((centre * 2 + grid) * 8, (size * 2) ** 2 * anchors, scores), -1)
        return boxes.view(-1, 3 * 80 * 80, 85)

    grid = torch.stack(torch.meshgrid([torch.arange(80) - 0.5] * 2, indexing="xy"), -1)
    anchors = torch.tensor([10.0, 13, 16, 30, 33, 23]).view(3, 1, 1, 2)
    return fn, (randn(1, 255, 80, 80), grid, anchors)


@MODEL_PARTS.add([{0: "batch", 2: "height", 3: "width"}, {}])
def pixel_shuffle_prelu() -> Instance:
    def fn(x: Tensor, slope: Tensor) -> Results:
        return functional.prelu(functional.pixel_shuffle(x, 2), slope)

    return fn, (randn(1, 256, 64, 64), torch.full((1,), 0.25))


@MODEL_PARTS.add([ROWS, ROWS, {}])
def bias_gelu_backward() -> Instance:
    def fn(dy: Tensor, x: Tensor, bias: Tensor) -> Results:
        x = x + bias
        tanh = torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x))
        slope = (1 - tanh * tanh) * (0.79788456 + 0.1070322243 * x * x)
        dx = dy * (0.5 * x * slope + 0.5 * (1 + tanh))
        return dx, dx.sum(0)

    return fn, (randn(1024, 3072), randn(1024, 3072), randn(3072))


@MODEL_PARTS.add([{0: "batch"}, {}, {}])
def image_preprocessing() -> Instance:
    def fn(pixels: Tensor, mean: Tensor, std: Tensor) -> Results:
        planes = pixels.permute(0, 3, 1, 2).contiguous().to(mean.dtype) / 255
        return (planes - mean[:, None, None]) / std[:, None, None]

    pixels = torch.randint(256, (8, 224, 224, 3), dtype=torch.uint8)
    return fn, (pixels, torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225]))


@MATRIX_WORKLOADS.add([{2: "seq"}] * 3)
def causal_attention() -> Instance:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Results:
        position = torch.arange(q.shape[2])
        scores = (q @ k.transpose(-1, -2)) / math.sqrt(64)
        scores = scores.masked_fill(position[None, :] > position[:, None], -math.inf)
        return torch.softmax(scores, -1) @ v

    return fn, tuple(randn(1, 12, 512, 64) for _ in range(3))


@MATRIX_WORKLOADS.add([ROWS])
def feed_forward() -> Instance:
    w1, b1, w2, b2 = randn(3072, 768) / 28, randn(3072), randn(768, 3072) / 55, randn(768)

    def fn(x: Tensor) -> Results:
        return x + functional.linear(functional.gelu(functional.linear(x, w1, b1)), w2, b2)

    return fn, (randn(128, 768),)


@MATRIX_WORKLOADS.add([{}])
def gated_mlp_one_token() -> Instance:
    gate, up, down = randn(1536, 576) / 24, randn(1536, 576) / 24, randn(576, 1536) / 39

    def fn(x: Tensor) -> Results:
        return x + functional.linear(
            functional.silu(functional.linear(x, gate)) * functional.linear(x, up), down
        )

    return fn, (randn(1, 576),)


@MATRIX_WORKLOADS.add([{0: "batch"}])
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


KINDS = {"fusion": FUSION_WORKLOADS, "model_part": MODEL_PARTS, "matrix": MATRIX_WORKLOADS}
WORKLOADS = FUSION_WORKLOADS | MODEL_PARTS | MATRIX_WORKLOADS
