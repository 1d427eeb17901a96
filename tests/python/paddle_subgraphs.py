"""The small programs that fusion should win, for both the tests and the benchmark."""

import math
from collections.abc import Callable
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle.distribution import Laplace, kl_divergence
from paddle_cases import Input, real, whole


def exp_minus_x(x):
    return paddle.exp(x) - x


def softmax(x):
    return F.softmax(x, -1)


def layer_norm(x, gain, bias):
    return F.layer_norm(x, x.shape[-1], gain, bias)


def add_dropout_layer_norm(x, residual, gain, bias):
    return F.layer_norm(residual + F.dropout(x, 0.1), x.shape[-1], gain, bias)


def rms_norm(x, gain):
    return paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * x * gain


def rms_norm_leading(x, gain):
    return paddle.rsqrt(x.pow(2).mean((0, 1), keepdim=True) + 1e-6) * x * gain


def rotate(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + paddle.concat([-x[..., half:], x[..., :half]], -1) * sin


def rotary(q, k, cos, sin, positions):
    cos, sin = cos[positions].unsqueeze(2), sin[positions].unsqueeze(2)
    return rotate(q, cos, sin), rotate(k, cos, sin)


def repeat_kv(x):
    batch, length, heads, width = x.shape
    return x.unsqueeze(-2).tile([1, 1, 1, 4, 1]).reshape([batch, length, heads * 4, width])


def swiglu(x):
    gate, up = paddle.chunk(x, 2, axis=-1)
    return F.silu(gate) * up


def causal_mask(scores):
    length = scores.shape[-1]
    visible = paddle.tril(paddle.ones([length, length], dtype="bool"))
    return paddle.where(visible, scores * 0.125, paddle.full_like(scores, -1e4))


def log_softmax_index_sample(logits, labels):
    return paddle.index_sample(F.log_softmax(logits, -1), labels)


def sequence_mask(lengths):
    return F.sequence_mask(lengths, 256, "float32")


def sequence_mask_to_longest(lengths):
    return F.sequence_mask(lengths, lengths.max(), "float32")


def laplace_log_prob(loc, scale, value):
    return Laplace(loc, scale).log_prob(value)


def laplace_cdf(loc, scale, value):
    return Laplace(loc, scale).cdf(value)


def laplace_icdf(loc, scale, chance):
    return Laplace(loc, scale).icdf(chance)


def laplace_entropy(loc, scale):
    return Laplace(loc, scale).entropy()


def laplace_kl(loc, scale, other_loc, other_scale):
    return kl_divergence(Laplace(loc, scale), Laplace(other_loc, other_scale))


class Subgraph(NamedTuple):
    """Inputs have a batch "n" of sequences of length "m"."""

    function: Callable
    inputs: tuple[Input, ...]
    #: Of these many inputs from the front, the floats have gradients.
    variables: int = 9


def subgraphs(width: int, heads: int, longest: int) -> dict[str, Subgraph]:
    tokens, weights = real("n", "m", width), real(width)
    scale = real("n", "m", width, low=0.5, high=2)
    queries, table = real("n", "m", heads, width // heads), real(longest, width // heads)
    lengths = whole("rows", high=256)
    programs = [
        Subgraph(exp_minus_x, (tokens,)),
        Subgraph(softmax, (tokens,)),
        Subgraph(layer_norm, (tokens, weights, weights)),
        Subgraph(add_dropout_layer_norm, (tokens, tokens, weights, weights)),
        Subgraph(rms_norm, (tokens, weights)),
        Subgraph(rms_norm_leading, (tokens, weights)),
        Subgraph(rotary, (queries, queries, table, table, whole("n", "m", high=longest)), 2),
        Subgraph(repeat_kv, (real("n", "m", math.ceil(heads / 4), width // heads),)),
        Subgraph(swiglu, (real("n", "m", 2 * width),)),
        Subgraph(causal_mask, (real("n", heads, "m", "m"),)),
        Subgraph(log_softmax_index_sample, (real("rows", width), whole("rows", 1, high=width))),
        Subgraph(sequence_mask, (lengths,)),
        Subgraph(sequence_mask_to_longest, (lengths,)),
        Subgraph(laplace_log_prob, (tokens, scale, tokens)),
        Subgraph(laplace_cdf, (tokens, scale, tokens)),
        Subgraph(laplace_icdf, (tokens, scale, real("n", "m", width, low=0.02, high=0.98))),
        Subgraph(laplace_entropy, (tokens, scale)),
        Subgraph(laplace_kl, (tokens, scale, tokens, scale)),
    ]
    return {program.function.__name__: program for program in programs}
