"""Small functions that reach the schedules, dtypes and libraries that the workloads leave out."""

import math
from functools import partial

import torch
from torch import Tensor, rand, randn
from torch.nn import functional

from braze.gpu_check.workload import ROWS, Instance, Results, Workload, Workloads

PROBES = Workloads()
MATRIX = {0: "rows", 1: "columns"}


def _exact_weights(*shape: int) -> Tensor:
    """Not random, because another version of PyTorch may have exported the model. They are exact in
    every float type."""
    return (torch.arange(math.prod(shape)).reshape(shape) * 7919 % 61 - 30) / 256


@PROBES.add([MATRIX])
def along_rows() -> Instance:
    def fn(x: Tensor) -> Results:
        return torch.softmax(x, -1), x.argmax(-1)

    return fn, (randn(64, 64),)


@PROBES.add([MATRIX])
def along_columns() -> Instance:
    def fn(x: Tensor) -> Results:
        return x.sum(0), (x * x).sum()

    return fn, (randn(64, 64),)


@PROBES.add([MATRIX])
def transpose() -> Instance:
    def fn(x: Tensor) -> Results:
        return (x + x).T.contiguous()

    return fn, (randn(64, 64),)


@PROBES.add([MATRIX])
def scan_and_scatter() -> Instance:
    """All the updates of a column go to one element."""

    def fn(x: Tensor) -> Results:
        first_row = torch.zeros_like(x, dtype=torch.int64)
        return x.cumsum(0), x.cumsum(1), x.scatter_add(0, first_row, x)

    return fn, (rand(64, 64),)


@PROBES.add([MATRIX, MATRIX])
def arithmetic() -> Instance:
    """The inputs are small enough for every dtype."""

    def fn(x: Tensor, y: Tensor) -> Results:
        return x * y + x, x < y, x.amax(-1)

    return fn, (rand(64, 64) * 100, rand(64, 64) * 100)


@PROBES.add([ROWS, {}])
def lookup() -> Instance:
    def fn(ids: Tensor, table: Tensor) -> Results:
        return functional.embedding(ids, table)

    return fn, (torch.randint(50, (64,)), randn(50, 24))


@PROBES.add([ROWS, {}])
def dense_layer() -> Instance:
    weight = _exact_weights(96, 160)

    def fn(x: Tensor, bias: Tensor) -> Results:
        return functional.gelu(functional.linear(x + x, weight.to(x), bias))

    return fn, (randn(64, 160), randn(96))


@PROBES.add([{0: "batch", 1: "rows", 2: "depth"}, {0: "batch", 1: "columns", 2: "depth"}])
def batched_product() -> Instance:
    def fn(a: Tensor, b: Tensor) -> Results:
        return a @ b.transpose(1, 2)

    return fn, (randn(2, 8, 64), randn(2, 16, 64))


QUERIES = {0: "batch", 2: "rows"}
KEYS = {0: "batch", 2: "columns"}


def _attention(head: int, *, is_causal: bool) -> Instance:
    def fn(query: Tensor, key: Tensor, value: Tensor) -> Results:
        scores = query @ key.transpose(2, 3) * 0.125
        if is_causal:
            rows, columns = (torch.arange(x.shape[2], device=x.device) for x in (query, key))
            scores = scores.masked_fill(columns > rows[:, None], -math.inf)
        return scores.softmax(-1) @ value

    return fn, (randn(2, 2, 8, head), randn(2, 2, 16, head), randn(2, 2, 16, head))


HEADS = (64, 96, 128)
for _head in HEADS:
    for _name, _is_causal in (("attention", False), ("causal_attention", True)):
        PROBES[f"{_name}_{_head}"] = Workload(
            partial(_attention, _head, is_causal=_is_causal), [QUERIES, KEYS, KEYS]
        )


@PROBES.add(
    [
        {0: "batch", 1: "rows"},
        {0: "batch", 3: "columns"},
        {0: "batch", 1: "columns"},
        {0: "batch", 3: "columns"},
    ]
)
def biased_attention() -> Instance:
    """The heads are of no round size, and each operand has another order of its axes."""

    def fn(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Results:
        scores = torch.tanh(query.transpose(1, 2) @ key * 0.125) + bias
        return (scores.softmax(-1) @ value.transpose(1, 2)).transpose(1, 2).contiguous()

    return fn, (randn(2, 8, 3, 40), randn(2, 3, 40, 16), randn(2, 16, 3, 20), randn(2, 1, 1, 16))


@PROBES.add([{0: "batch", 2: "rows"}, {}])
def convolution() -> Instance:
    def fn(x: Tensor, bias: Tensor) -> Results:
        weight = _exact_weights(24, 8, 3, 3).to(x)
        return functional.conv2d(x, weight, bias, stride=(1, 2), padding=1).relu()

    return fn, (randn(2, 8, 9, 13), randn(24))


@PROBES.add([{0: "rows", 1: "depth"}, {0: "columns", 1: "depth"}, {0: "depth", 1: "columns"}])
def integer_products() -> Instance:
    def fn(a: Tensor, b: Tensor, c: Tensor) -> Results:
        return a.int() @ b.int().T, a.int() @ c.int()

    signed = torch.randint(-128, 128, (2, 64, 64), dtype=torch.int8)
    return fn, (torch.randint(256, (64, 64), dtype=torch.uint8), *signed)


@PROBES.add([{0: "rows", 1: "batch"}, {1: "batch"}])
def recurrent_layer() -> Instance:
    def fn(x: Tensor, state: Tensor) -> Results:
        weights = [_exact_weights(48, n).to(x) for n in (12, 16)]
        return torch.gru(x, state, weights, False, 1, 0.0, False, False, False)

    return fn, (randn(5, 2, 12), randn(1, 2, 16))


@PROBES.add([{}, ROWS, ROWS])
def replaced_rows() -> Instance:
    """Many rows go to each place. Whichever wins, it is the same throughout."""

    def fn(table: Tensor, ids: Tensor, x: Tensor) -> Results:
        replaced = table.index_put((ids,), x[:, None].expand(-1, 640))
        return replaced.amax(1) - replaced.amin(1)

    return fn, (torch.zeros(4, 640), torch.randint(4, (64,)), randn(64))
