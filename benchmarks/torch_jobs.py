"""Everyday PyTorch jobs. A job takes a function that compiles, and returns the call to time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Compile = Callable[[Any], Any]
Step = Callable[[], Sequence[Tensor]]
Job = Callable[[Compile], Step]

JOBS: dict[str, Job] = {}
OTHER_JOBS: dict[str, Job] = {}


def listed_in(jobs: dict[str, Job]) -> Callable[[Job], Job]:
    return lambda job: jobs.setdefault(job.__name__, job)


def optimiser_step(
    compile: Compile, make: Callable[..., torch.optim.Optimizer], shapes: Sequence[Sequence[int]]
) -> Step:
    weights = [torch.randn(shape, requires_grad=True) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimiser = make(weights)

    def step() -> None:
        optimiser.step()

    compiled = compile(step)
    return lambda: compiled() or weights


def training(compile: Compile, model: nn.Module, x: Tensor, autocast: bool = False) -> Step:
    forward, weights = compile(model), list(model.parameters())
    direction = torch.randn_like(model(x))

    def step() -> list[Tensor]:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            y = forward(x)
        gradients = torch.autograd.grad(y, weights, direction.to(y.dtype))
        return [torch.cat([gradient.flatten() for gradient in gradients])]

    return step


def inference(compile: Compile, model: Callable[..., Tensor], *inputs: object) -> Step:
    forward = compile(model)
    return torch.no_grad()(lambda: [forward(*inputs)])


def unit(inputs: int, outputs: int, window: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


def inverted_residual(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    wide = 4 * inputs
    return nn.Sequential(
        unit(inputs, wide, 1), unit(wide, wide, window, stride, wide), unit(wide, outputs, 1)
    )


def channels_last(model: Any, *shape: int) -> tuple[nn.Module, Tensor]:
    layout = torch.channels_last
    return model.to(memory_format=layout), torch.randn(shape).contiguous(memory_format=layout)


class Block(nn.Module):
    """A transformer's block, with causal attention."""

    def __init__(self, width: int = 256, heads: int = 4) -> None:
        super().__init__()
        self.heads, self.norms = heads, nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(-1, (3, self.heads, -1))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        y: Tensor = x + self.mlp(self.norms[1](x))
        return y


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(unit(inputs, outputs, 3, stride), unit(outputs, outputs, 3))
        self.shortcut = nn.Identity() if stride == 1 else unit(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.main(x) + self.shortcut(x)
        return y


def resnet() -> nn.Module:
    stages = ((64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    return nn.Sequential(
        unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), *(Residual(*stage) for stage in stages), *head
    )


@listed_in(JOBS)
def adamw(compile: Compile) -> Step:
    return optimiser_step(compile, torch.optim.AdamW, [(512, 512), (512,)] * 6)


@listed_in(JOBS)
def sgd_momentum(compile: Compile) -> Step:
    make = partial(torch.optim.SGD, lr=0.01, momentum=0.9)
    return optimiser_step(compile, make, [(1024, 1024)] * 2)


@listed_in(JOBS)
def decode_into_a_cache(compile: Compile) -> Step:
    def step(keys: Tensor, values: Tensor, q: Tensor, k: Tensor, v: Tensor, at: int) -> Tensor:
        keys[:, :, at : at + 1], values[:, :, at : at + 1] = k, v
        seen = keys[:, :, : at + 1], values[:, :, : at + 1]
        return functional.scaled_dot_product_attention(q, *seen)

    caches = (torch.randn(1, 12, 4096, 64) for _ in range(2))
    return inference(compile, step, *caches, *torch.randn(3, 1, 12, 1, 64), 300)


@listed_in(JOBS)
def transformer_training(compile: Compile) -> Step:
    return training(compile, nn.Sequential(Block(), Block()), torch.randn(2, 512, 256))


@listed_in(JOBS)
def transformer_training_bfloat16(compile: Compile) -> Step:
    model = nn.Sequential(Block(), Block())
    return training(compile, model, torch.randn(2, 512, 256), autocast=True)


@listed_in(JOBS)
def convolution_training_channels_last(compile: Compile) -> Step:
    model = nn.Sequential(
        unit(3, 32, 3, 2), nn.MaxPool2d(3, 2, 1), unit(32, 64, 3), unit(64, 64, 3)
    )
    return training(compile, *channels_last(model, 8, 3, 96, 96))


@listed_in(JOBS)
def mobile_inference(compile: Compile) -> Step:
    blocks = [inverted_residual(24, 24, window) for window in (3, 5, 3)]
    model = nn.Sequential(unit(3, 24, 3, 2), *blocks).eval()
    return inference(compile, model, torch.randn(1, 3, 112, 112))


@listed_in(JOBS)
def windowed_flex_attention(compile: Compile) -> Step:
    mask = create_block_mask(
        lambda b, h, q, k: (q >= k) & (q - k < 128), None, None, 1024, 1024, device="cpu"
    )
    inputs = (torch.randn(1, 4, 1024, 64) for _ in range(3))
    attend: Any = flex_attention
    return inference(compile, lambda q, k, v: attend(q, k, v, block_mask=mask), *inputs)


@listed_in(JOBS)
def nucleus_sampling(compile: Compile) -> Step:
    def kept(logits: Tensor) -> Tensor:
        chances, order = torch.softmax(logits, -1).sort(-1, descending=True)
        is_kept = chances.cumsum(-1) - chances < 0.9
        return torch.zeros_like(chances).scatter(-1, order, chances * is_kept)

    return inference(compile, kept, torch.randn(4, 50257) * 4)


@listed_in(OTHER_JOBS)
def rmsprop(compile: Compile) -> Step:
    make = partial(torch.optim.RMSprop, momentum=0.9)
    return optimiser_step(compile, make, [(512, 512), (512,)] * 4)


@listed_in(OTHER_JOBS)
def resnet_training(compile: Compile) -> Step:
    return training(compile, resnet(), torch.randn(8, 3, 96, 96))


@listed_in(OTHER_JOBS)
def resnet_inference(compile: Compile) -> Step:
    return inference(compile, resnet().eval(), torch.randn(1, 3, 224, 224))


@listed_in(OTHER_JOBS)
def mobile_training_channels_last(compile: Compile) -> Step:
    blocks = ((16, 24, 3, 2), (24, 24, 3, 1), (24, 40, 5, 2), (40, 40, 5, 1))
    model = nn.Sequential(unit(3, 16, 3, 2), *(inverted_residual(*block) for block in blocks))
    return training(compile, *channels_last(model, 8, 3, 96, 96))


@listed_in(OTHER_JOBS)
def encoder_inference(compile: Compile) -> Step:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    return inference(compile, nn.TransformerEncoder(layer, 2).eval(), torch.randn(4, 128, 256))


@listed_in(OTHER_JOBS)
def transformer_inference_bfloat16(compile: Compile) -> Step:
    model = nn.Sequential(Block(384, 6), Block(384, 6)).bfloat16()
    return inference(compile, model, torch.randn(2, 256, 384).bfloat16())


@listed_in(OTHER_JOBS)
def documents_flex_attention(compile: Compile) -> Step:
    document, slopes = torch.arange(1500) // 230, torch.rand(8) / 10
    mask = create_block_mask(
        lambda b, h, q, k: (document[q] == document[k]) & (q >= k), None, None, 1500, 1500, "cpu"
    )

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Any:
        def by_distance(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return score + slopes[h] * (j - i)

        return flex_attention(q, k, v, by_distance, mask, enable_gqa=True)

    return inference(compile, attend, *(torch.randn(1, n, 1500, 64) for n in (8, 2, 2)))


@listed_in(OTHER_JOBS)
def top_k_sampling(compile: Compile) -> Step:
    def kept(logits: Tensor) -> Tensor:
        values, places = (logits / 0.8).topk(50)
        return torch.zeros_like(logits).scatter(-1, places, values.softmax(-1))

    return inference(compile, kept, torch.randn(4, 50257))
