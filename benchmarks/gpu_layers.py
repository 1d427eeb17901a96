"""Races attention, products, convolutions and MiniLM on a CUDA card, and prints a Markdown table.

braze runs through torch.compile, with `strict`. This needs braze, a CUDA build of PyTorch, and for
MiniLM transformers. The exit status is 1 if one of braze's results is wrong.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from gpu_race import ROUNDS, block_seconds
from timing import take_turns
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from braze.gpu_check.accuracy import WrongResult, error_of
from braze.gpu_check.command import describe_card
from braze.gpu_check.parts import brief

# The peer computes in the same half type, so both have its rounding errors.
TOLERANCE = 4e-2

# A function, and its inputs.
Job = tuple[Callable[..., Tensor], list[Tensor]]


class Race(NamedTuple):
    name: str
    make: Callable[[], Job]
    peer: str = "Inductor"


def randn(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def attention(head: int, length: int, is_causal: bool, dtype: torch.dtype) -> Job:
    """16,384 tokens of width about 2,048, as FlashAttention-2's paper has."""

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)

    return attend, list(randn(3, 16384 // length, 2048 // head, length, head, dtype=dtype))


def dense_layer(rows: int, depth: int, columns: int) -> Job:
    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.gelu(functional.linear(x, weight, bias))

    return layer, [randn(rows, depth), randn(columns, depth) / depth**0.5, randn(columns)]


def convolution(channels: int, side: int) -> Job:
    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.conv2d(x, weight, bias, padding=1).relu()

    weight = randn(channels, channels, 3, 3) / (3 * channels**0.5)
    return layer, [randn(64, channels, side, side), weight, randn(channels)]


def minilm(batch: int, length: int) -> Job:
    """all-MiniLM-L6-v2's architecture, with random weights."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
    model = BertModel(BertConfig(num_hidden_layers=6, **sizes)).to("cuda", torch.float16).eval()
    tokens = torch.randint(30000, (batch, length), device="cuda")
    return (lambda ids: model(ids).last_hidden_state), [tokens]


def races() -> Iterator[Race]:
    for head, length, dtype in (
        (64, 512, torch.bfloat16),
        (64, 4096, torch.float16),
        (96, 2048, torch.bfloat16),
        (128, 1024, torch.float16),
        (128, 4096, torch.bfloat16),
    ):
        for is_causal in (False, True):
            name = (
                f"attention, {'causal, ' * is_causal}head {head}, {length} tokens, {str(dtype)[6:]}"
            )
            yield Race(name, partial(attention, head, length, is_causal, dtype), "FlashAttention-2")
    for depth in (128, 384, 512, 1024):
        yield Race(
            f"dense with GELU, 16384 x {depth} x 1536", partial(dense_layer, 16384, depth, 1536)
        )
    for channels, side in ((64, 56), (256, 14)):
        name = f"convolution 3x3, {channels} channels, {side} x {side}"
        yield Race(name, partial(convolution, channels, side))
    for batch, length in ((1, 128), (64, 256)):
        yield Race(f"MiniLM, {batch} x {length}", partial(minilm, batch, length))


@torch.no_grad()
def run(race: Race) -> dict[str, float]:
    torch.compiler.reset()
    function, inputs = race.make()
    options = {"strict": True, "wait_for_faults": False}
    ours = torch.compile(function, backend="braze", options=options)
    theirs = torch.compile(function) if race.peer == "Inductor" else function
    calls = {"braze": partial(ours, *inputs), "peer": partial(theirs, *inputs)}
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        if (error := error_of(calls["braze"](), function(*inputs).double())) > TOLERANCE:
            raise WrongResult(f"the result has an error of {error:.1e}")
        calls["peer"]()
        return take_turns(calls, block_seconds, ROUNDS, statistics.median)


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", metavar="TEXT", help="only names that start so")
    match = parser.parse_args().match
    print(f"{describe_card()}.\n")
    print("| Layer | Peer | braze, us | Peer, us | Speed |\n|---|---|---|---|---|")
    failures = []
    for race in (race for race in races() if race.name.startswith(match)):
        try:
            ours, theirs = run(race).values()
            figures = f"{ours * 1e6:.0f} | {theirs * 1e6:.0f} | {theirs / ours:.2f}x"
        except Exception as error:
            figures = f"FAILED {brief(error)} | |"
            failures.append(race.name)
        print(f"| {race.name} | {race.peer} | {figures} |", flush=True)
    return f"Failed: {'; '.join(failures)}" if failures else None


if __name__ == "__main__":
    sys.exit(main())
