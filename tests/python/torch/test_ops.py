"""PyTorch's own operator samples (OpInfo), compiled and compared with eager.

By default each OpInfo gives a seeded few. BRAZE_OPINFO_SAMPLES=N takes up to N in each variant that
it supports, and BRAZE_OPINFO_SAMPLES=all takes every one. With `-s`, the counts are printed.
"""

import contextlib
import functools
import itertools
import logging
import math
import os
import random
import zlib
from collections import Counter
from typing import NamedTuple

import pytest
import torch
from comparison import assert_close
from torch._inductor import inductor_prims
from torch.nn import functional
from torch.testing._internal import common_utils
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch_samples import (
    RefusedError,
    Sample,
    UntracedError,
    as_close_as_eager,
    check,
    each_as_close_as_eager,
)

from braze._torch.ops import LOWERINGS

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten

DEPTH = os.environ.get("BRAZE_OPINFO_SAMPLES")
OPINFOS = {op.full_name: op for op in op_db if op.dtypes}


class Variant(NamedTuple):
    dtype: torch.dtype
    form: str = "plain"


VARIANTS = [
    Variant(torch.float32),
    *map(Variant, (torch.float64, torch.bfloat16, torch.float16)),
    *map(Variant, (torch.int64, torch.uint8, torch.bool)),
    *(Variant(torch.float32, form) for form in ("symbolic", "strided", "gradients")),
]

# Modules of formulas that no slice of these samples is sure to reach.
TESTED_ELSEWHERE = {"attention", "batch_norm", "control", "convolution", "pooling", "random"}

# Only dtypes, shapes and strides are compared for memory that is not initialised.
UNSPECIFIED = {name for name in OPINFOS if "empty" in name.split("_")}


@pytest.fixture(scope="module", autouse=True)
def counts():
    with pytest.MonkeyPatch.context() as patch:
        # No two samples share a graph, and each write to the cache scans it.
        # OpInfo searches the stack for a unittest method, of which there is none here. That takes
        # longer than compiling the sample.
        patch.setattr(common_utils, "extract_test_fn", lambda: None)
        # pytest would keep each of the tracer's records, with its stack.
        logging.disable(logging.INFO)
        counts = Counter()
        yield counts
        logging.disable(logging.NOTSET)
    print("", *(f"{name}: {n}" for name, n in sorted(counts.items())), sep="\n")


def stable_topk(x, k, dim=-1, largest=True, is_sorted=True):
    values = x.topk(k, dim, largest, is_sorted).values
    places = x.argsort(dim=dim, descending=largest, stable=True)
    return values, places.narrow(dim, 0, k).contiguous() if x.ndim else places


def stable_sort(x, dim=-1, descending=False, stable=False):
    return x.sort(dim=dim, descending=descending, stable=True)


# Eager may give equal elements in any order. braze has to keep theirs.
REFERENCES = {
    "argsort": lambda *args, **kwargs: stable_sort(*args, **kwargs).indices,
    "sort": stable_sort,
    "topk": stable_topk,
}


def samples_of(op, is_full):
    reference = REFERENCES.get(op.name)
    chance = random.Random(op.full_name)
    variants = [
        variant
        for variant in VARIANTS
        if op.supports_dtype(variant.dtype, "cpu")
        and (variant.form != "gradients" or op.supports_autograd)
    ]
    if DEPTH is None:
        variants[1:] = chance.sample(variants[1:], min(1, len(variants[1:])))
        if not is_full and zlib.crc32(op.full_name.encode()) % 4:
            del variants[1:]
    for dtype, form in variants:
        source = op.sample_inputs("cpu", dtype, requires_grad=form == "gradients")
        # Some OpInfos make thousands, which takes longer than to compile one.
        inputs = list(itertools.islice(source, None if DEPTH else 40))
        if DEPTH != "all":
            inputs = chance.sample(inputs, min(int(DEPTH or 1), len(inputs)))
        for x in inputs:
            x = x.noncontiguous() if form == "strided" and "sparse" not in op.name else x
            yield Sample(op.op, (x.input, *x.args), x.kwargs, form == "symbolic", reference)


class Report(NamedTuple):
    outcomes: Counter
    compiled: set
    faults: list


@functools.cache
def sweep(name, is_full):
    report = Report(Counter(), set(), [])
    for sample in samples_of(OPINFOS[name], is_full):
        try:
            report.compiled.update(
                check(sample, compare=None if name in UNSPECIFIED else as_close_as_eager)
            )
            outcome = "right"
        except UntracedError:
            outcome = "untraced"
        except RefusedError:
            outcome = "refused"
        except Exception as error:
            report.faults.append(f"{sample}: {error!r}")
            outcome = "wrong"
        report.outcomes[outcome] += 1
        if DEPTH is None and not report.compiled and outcome == "refused":
            break
    return report


@pytest.mark.parametrize("name", OPINFOS)
def test_samples_match_eager_or_are_refused(name, counts, pytestconfig):
    outcomes, _, faults = sweep(name, pytestconfig.getoption("full"))
    counts.update({f"samples {outcome}": n for outcome, n in outcomes.items()})
    verdict = " and ".join(x for x in ("wrong", "right", "refused") if outcomes[x])
    counts[f"OpInfos {verdict or 'untraced'}"] += 1
    assert not faults, "\n".join(faults)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [n for n, op in OPINFOS.items() if torch.complex64 in op.dtypes])
def test_complex_samples_match_eager_or_are_refused(name):
    op, chance = OPINFOS[name], random.Random(name)
    for has_gradients in {False, op.supports_autograd}:
        source = op.sample_inputs("cpu", torch.complex64, requires_grad=has_gradients)
        inputs = list(itertools.islice(source, 40))
        for x in chance.sample(inputs, min(1, len(inputs))):
            with contextlib.suppress(UntracedError, RefusedError):
                sample = Sample(op.op, (x.input, *x.args), x.kwargs)
                check(sample, compare=None if name in UNSPECIFIED else as_close_as_eager)


def floats(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def call(function, *args, **kwargs):
    return Sample(function, args, kwargs)


def with_a_number(operator):
    """Python's operators reach few of the overloads that take a number."""
    arguments = [x for x in operator._schema.arguments if not x.has_default_value()]
    return call(operator, *(WHOLE if str(x.type) == "Tensor" else 3 for x in arguments))


def takes_a_number(operator):
    if not hasattr(operator, "_schema"):
        return False
    kinds = [str(x.type) for x in operator._schema.arguments if not x.has_default_value()]
    return sorted(kinds) == ["Tensor", "number"]


def bags(mode):
    ids, offsets = torch.tensor([1, 0, 3, 1, 2]), torch.tensor([0, 2, 2])
    return call(lambda *x: aten._embedding_bag(*x, False, mode)[0], floats(4, 3), ids, offsets)


def pad_gradient(*amounts):
    x = floats(2, 2, *[3] * (len(amounts) // 2)).requires_grad_()
    return call(functional.pad, x, amounts, "replicate")


def with_gradients(*tensors):
    return [x.clone().requires_grad_() for x in tensors]


WHOLE = torch.tensor([9, 1, 2, 7])
X = floats(4, 4)
PLACES = torch.tensor([[0, 0, 3], [2, 1, 2]])

# What OpInfo's samples do not reach, or reach too seldom. None of these may be refused.
OWN_SAMPLES = {
    **{
        str(operator): with_a_number(operator) for operator in LOWERINGS if takes_a_number(operator)
    },
    **{f"bags in mode {mode}": bags(mode) for mode in range(3)},
    **{f"edges of {n} axes": pad_gradient(*[2, 1, 0, 3, -1, 2][: 2 * n]) for n in (1, 2, 3)},
    "an axis that may be empty": Sample(torch.hsplit, (floats(6, 7, 8), [1, 3]), symbolic=True),
    "a size that a guard divides": Sample(aten.view, (floats(6, 7, 8), [-1, 4, 2]), symbolic=True),
    "raw strides follow memory": call(lambda x: (x.T + 1).as_strided((3, 2), (1, 5), 2), X),
    "raw strides start at an input": call(torch.as_strided, X[1:], (3, 2), (1, 5)),
    "a write through raw strides": call(
        lambda x: (x.T + 1).as_strided_scatter(x[:3, :2], (3, 2), (1, 5), 2), X
    ),
    "whole steps from a fraction": call(torch.linspace, 4.3, 1, 50, dtype=torch.int64),
    **{
        f"{function.__name__} to a tensor": call(function, 1, torch.tensor(2.5), 6)
        for function in (torch.linspace, torch.logspace)
    },
    "a scatter that adds": call(torch.scatter, X, 1, PLACES, X, reduce="add"),
    "a scatter that scales": call(torch.scatter, X, 1, PLACES, 3.0, reduce="multiply"),
    "a masked scatter's gradient": call(torch.masked_scatter, X, X > 0, X.clone().requires_grad_()),
    **{
        f"{name} shifts": call(getattr(aten, name), WHOLE, WHOLE)
        for name in ("__lshift__", "__rshift__")
    },
    "a fused multiply and add": call(inductor_prims.fma, X, X.T, X[0]),
    "a bucket for a number": call(aten.bucketize.Scalar, 0.5, X[0].sort().values),
    "a histogram of a given range": call(torch.histc, X, 5, -1, 1),
    "a fill from a tensor": call(torch.index_fill, X, 1, PLACES[1], X[0, 0]),
    "a weight norm's gradient": call(torch._weight_norm, *with_gradients(X, X[:, :1]), 0),
    **{
        f"{mode} antialiasing{' gradient' * x.requires_grad}": call(
            functional.interpolate, x, (3, 9), mode=mode, antialias=True
        )
        for mode in ("bilinear", "bicubic")
        for x in (floats(1, 2, 8, 5), *with_gradients(floats(1, 2, 8, 5)))
    },
    **{
        f"a grid of {n} axes": call(
            functional.grid_sample, *with_gradients(floats(1, 2, *[3] * n), floats(1, *[2] * n, n))
        )
        for n in (2, 3)
    },
    "a squeeze of every axis": call(torch.squeeze, floats(1, 3, 1)),
    "a logspace of one step": call(torch.logspace, 4.3, 0, 1, dtype=torch.bfloat16),
    "a floor by a number": call(aten.div.Scalar_mode, X, 0.3, rounding_mode="floor"),
}


@pytest.mark.parametrize("name", OWN_SAMPLES)
def test_own_samples_match_eager(name):
    check(OWN_SAMPLES[name])


@pytest.mark.parametrize("view", [lambda x: x[1], lambda x: x[:, :2]], ids=["part", "gaps"])
def test_raw_strides_may_read_beyond_their_operand(view):
    check(call(lambda x: view(x + 1).as_strided((2, 3), (4, 2)), X))
    check(call(lambda x: view(x + 1).as_strided((2,), (1,), 0), X))


@pytest.mark.exhaustive
def test_every_formula_is_reached_by_a_sample():
    reached = set().union(
        *(sweep(name, True).compiled for name in OPINFOS), *map(check, OWN_SAMPLES.values())
    )
    # Only Dynamo spells a quotient this way.
    reached.add(aten.true_divide.Tensor)
    missed = [
        str(operator)
        for operator, lowering in LOWERINGS.items()
        if operator not in reached
        and lowering.formula.__module__.rpartition(".")[2] not in TESTED_ELSEWHERE
    ]
    assert not missed, " ".join(missed)


EDGES = [0.0, 1e-40, 1e-20, 0.3, 0.5, 1.0, 2.0, 3.0, 7.5, 100.0, 1e20, 3e38, math.inf]
ELEMENTWISE = [n for n, op in OPINFOS.items() if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)]


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_operators_match_eager_at_the_edges(name):
    op = OPINFOS[name]
    for dtype in (torch.float32, torch.float64, torch.int64):
        if dtype.is_floating_point:
            x = torch.tensor([*EDGES, *(-x for x in EDGES), math.nan], dtype=dtype)
        else:
            x = torch.tensor([-65, -7, -2, -1, 1, 2, 3, 64, 2**24 + 1, 2**62 + 1])
        args = (x[:, None], x) if isinstance(op, BinaryUfuncInfo) else (x,)
        kwargs, _ = op.sample_kwargs("cpu", torch.float32, x.float())
        with contextlib.suppress(UntracedError, RefusedError):
            check(Sample(op.op, args, kwargs), compare=each_as_close_as_eager)


def within_ulps(actual, expected, exact):
    truth, info = exact(), torch.finfo(expected.dtype)
    assert_close(
        actual,
        truth,
        relative=4 * info.eps,
        absolute=info.tiny,
        same_dtype=False,
        or_else=lambda: actual == truth.to(actual.dtype),  # As when it overflows.
    )
    is_number = ~truth.isnan()
    assert_close(actual.signbit() & is_number, truth.signbit() & is_number, note="signs")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "name", ["acos", "acosh", "asin", "asinh", "atan", "atanh", "exp2", "log10", "log2"]
)
def test_functions_are_within_four_ulps(name, dtype):
    near = torch.logspace(-17, 0, 2000, dtype=dtype)
    anywhere = torch.logspace(-37, 38, 5000, dtype=dtype)
    x = torch.cat([torch.tensor(EDGES), anywhere, 1 - near, 1 + near, torch.linspace(0, 9, 9000)])
    check(Sample(getattr(torch, name), (torch.cat([x, -x]),)), compare=within_ulps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["atan2", "hypot"])
def test_functions_of_two_are_within_four_ulps(name, dtype):
    x = torch.cat([torch.tensor(EDGES, dtype=dtype), torch.linspace(0.01, 9, 100)])
    x = torch.cat([x, -x])
    check(Sample(getattr(torch, name), (x[:, None], x)), compare=within_ulps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("function", "base"), [(torch.log2, 2), (torch.log10, 10)])
def test_logarithms_of_powers_are_whole(function, base, dtype):
    powers = torch.tensor([float(base**n) for n in range(23)], dtype=dtype)
    exponents = torch.arange(23, dtype=dtype)
    check(Sample(function, (powers,)), compare=lambda actual, *_: assert_close(actual, exponents))


def test_a_wrong_formula_is_noticed(monkeypatch):
    monkeypatch.setitem(LOWERINGS, aten.sinh.default, LOWERINGS[aten.sin.default])
    with pytest.raises(AssertionError):
        check(Sample(torch.sinh, (torch.tensor([0.05]),)))
