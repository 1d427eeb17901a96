"""Small functions that reach the schedules, dtypes and libraries that the workloads leave out."""

import torch
from torch import Tensor, rand, randn
from torch.nn import functional

from braze.gpu_check.workload import ROWS, Instance, Results, Workloads

PROBES = Workloads()
MATRIX = {0: "rows", 1: "columns"}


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
    # The weights are not random, because another version of PyTorch may have exported the model.
    # They are exact in every float type.
    weight = (torch.arange(96 * 160).reshape(96, 160) * 7919 % 61 - 30) / 256

    def fn(x: Tensor, bias: Tensor) -> Results:
        return functional.gelu(functional.linear(x + x, weight.to(x.dtype), bias))

    return fn, (randn(64, 160), randn(96))


@PROBES.add([{0: "batch", 1: "rows", 2: "depth"}, {0: "batch", 1: "columns", 2: "depth"}])
def batched_product() -> Instance:
    def fn(a: Tensor, b: Tensor) -> Results:
        return a @ b.transpose(1, 2)

    return fn, (randn(2, 8, 64), randn(2, 16, 64))
