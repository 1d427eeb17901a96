"""The memory-bound subgraphs that fusion is for. They are checked on a card, and benchmarked."""

import torch
from torch import Tensor, randn
from torch.nn import functional

from braze.gpu_check.workload import ROWS, TOKENS, Instance, Results, Workloads

FUSION_WORKLOADS = Workloads()


@FUSION_WORKLOADS.add([TOKENS, {}])
def rms_norm_leading_axes() -> Instance:
    def fn(x: Tensor, w: Tensor) -> Results:
        return torch.rsqrt(x.pow(2).mean((0, 1), keepdim=True) + 1e-5) * x * w

    return fn, (randn(2, 150, 4096), randn(4096))


@FUSION_WORKLOADS.add([TOKENS, TOKENS, {}])
def residual_rms_norm() -> Instance:
    def fn(x: Tensor, residual: Tensor, w: Tensor) -> Results:
        h = x + residual
        return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6) * w, h

    return fn, (randn(2, 64, 4096), randn(2, 64, 4096), randn(4096))


@FUSION_WORKLOADS.add([{}, {}])
def rms_norm_one_token() -> Instance:
    def fn(x: Tensor, w: Tensor) -> Results:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w

    return fn, (randn(1, 1, 4096), randn(4096))


@FUSION_WORKLOADS.add([TOKENS, TOKENS, {}, {}, {}])
def bias_residual_layer_norm() -> Instance:
    def fn(x: Tensor, residual: Tensor, bias: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.layer_norm(x + bias + residual, (768,), gamma, beta)

    return fn, (randn(8, 128, 768), randn(8, 128, 768), randn(768), randn(768), randn(768))


@FUSION_WORKLOADS.add([ROWS, ROWS, {}])
def layer_norm_backward() -> Instance:
    def fn(dy: Tensor, x: Tensor, gamma: Tensor) -> Results:
        centred = x - x.mean(-1, keepdim=True)
        rstd = torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)
        xhat, g = centred * rstd, dy * gamma
        dx = (g - g.mean(-1, keepdim=True) - xhat * (g * xhat).mean(-1, keepdim=True)) * rstd
        return dx, (dy * xhat).sum(0), dy.sum(0)

    return fn, (randn(1024, 768), randn(1024, 768), randn(768))


@FUSION_WORKLOADS.add([{0: "batch", 2: "seq", 3: "seq"}, {0: "batch", 3: "seq"}])
def masked_softmax() -> Instance:
    def fn(scores: Tensor, keep: Tensor) -> Results:
        return torch.softmax((scores * 0.125).masked_fill(~keep, -1e9), -1)

    return fn, (randn(8, 12, 128, 128), torch.rand(8, 1, 1, 128) > 0.2)


@FUSION_WORKLOADS.add([ROWS, ROWS])
def cross_entropy() -> Instance:
    def fn(logits: Tensor, labels: Tensor) -> Results:
        return -torch.log_softmax(logits, -1).gather(1, labels[:, None]).mean()

    return fn, (randn(128, 32000), torch.randint(32000, (128,)))


@FUSION_WORKLOADS.add([ROWS, {}])
def bias_gelu() -> Instance:
    def fn(x: Tensor, bias: Tensor) -> Results:
        return functional.gelu(x + bias)

    return fn, (randn(512, 3072), randn(3072))


@FUSION_WORKLOADS.add([ROWS])
def swiglu() -> Instance:
    def fn(x: Tensor) -> Results:
        return functional.silu(x[:, :4096]) * x[:, 4096:]

    return fn, (randn(256, 8192),)


@FUSION_WORKLOADS.add([{1: "seq"}, {0: "seq"}, {0: "seq"}])
def rotary_embedding() -> Instance:
    def fn(x: Tensor, cos: Tensor, sin: Tensor) -> Results:
        x = x.transpose(1, 2)
        rotated = torch.cat((-x[..., 64:], x[..., :64]), -1)
        return (x * cos + rotated * sin).contiguous()

    return fn, (randn(1, 256, 32, 128), randn(256, 128), randn(256, 128))


@FUSION_WORKLOADS.add([TOKENS, {}, {}, {}, {}])
def embedding_layer_norm() -> Instance:
    def fn(ids: Tensor, words: Tensor, positions: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.layer_norm(
            functional.embedding(ids, words) + positions[: ids.shape[1]], (768,), gamma, beta
        )

    ids = torch.randint(8000, (8, 128))
    return fn, (ids, randn(8000, 768), randn(512, 768), randn(768), randn(768))


@FUSION_WORKLOADS.add([{0: "batch"}, {}, {}])
def batch_norm_relu() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        var, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
        return torch.relu((x - mean) * torch.rsqrt(var + 1e-5) * gamma + beta)

    return fn, (randn(8, 64, 56, 56), randn(64, 1, 1), randn(64, 1, 1))


@FUSION_WORKLOADS.add([{0: "batch"}, {}, {}])
def group_norm_silu() -> Instance:
    def fn(x: Tensor, gamma: Tensor, beta: Tensor) -> Results:
        return functional.silu(functional.group_norm(x, 32, gamma, beta))

    return fn, (randn(2, 320, 48, 48), randn(320), randn(320))


@FUSION_WORKLOADS.add([ROWS] * 4)
def adamw_step() -> Instance:
    def fn(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Results:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g * g
        return p * 0.9999 - 1e-3 * (m / 0.65) / (torch.sqrt(v / 0.01) + 1e-8), m, v

    return fn, (randn(768, 768), randn(768, 768), randn(768, 768), torch.rand(768, 768))


@FUSION_WORKLOADS.add([ROWS] * 4)
def laplace_kl() -> Instance:
    def fn(loc_p: Tensor, scale_p: Tensor, loc_q: Tensor, scale_q: Tensor) -> Results:
        ratio, distance = scale_p / scale_q, (loc_p - loc_q).abs()
        return (distance / scale_q + ratio * torch.exp(-distance / scale_p) - ratio.log() - 1).sum(
            -1
        )

    shape = (1024, 500)
    return fn, (randn(shape), torch.rand(shape) + 0.5, randn(shape), torch.rand(shape) + 0.5)


@FUSION_WORKLOADS.add([TOKENS, {0: "batch"}])
def sequence_mask_mean_pool() -> Instance:
    def fn(x: Tensor, lengths: Tensor) -> Results:
        positions = torch.arange(x.shape[1], device=x.device)
        mask = (positions < lengths[:, None]).to(x.dtype)[..., None]
        pooled = (x * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
        return pooled * torch.rsqrt((pooled * pooled).sum(-1, keepdim=True))

    return fn, (randn(32, 128, 384), torch.randint(1, 129, (32,)))


@FUSION_WORKLOADS.add([ROWS, ROWS])
def lstm_gates() -> Instance:
    def fn(gates: Tensor, cell: Tensor) -> Results:
        i, f, g, o = gates.split(650, -1)
        cell = torch.sigmoid(f) * cell + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(cell), cell

    return fn, (randn(20, 2600), randn(20, 650))


@FUSION_WORKLOADS.add([{0: "batch"}, {0: "batch"}, {}])
def channels_last_scale_add() -> Instance:
    def fn(x: Tensor, y: Tensor, gamma: Tensor) -> Results:
        return (x + (y * gamma).permute(0, 3, 1, 2)).contiguous()

    return fn, (randn(4, 96, 56, 56), randn(4, 56, 56, 96), randn(96))
