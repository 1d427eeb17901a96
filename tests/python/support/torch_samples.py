"""Runs one call of a PyTorch function through the backend, without Dynamo, and against eager."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch
from comparison import assert_close
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import set_default_dtype
from torch.utils import _pytree as pytree

import braze
from braze._torch.decompositions import decompositions
from braze._torch.ops import LOWERINGS
from braze._torch.options import Options
from braze._torch.program import compile_graph
from braze._torch.tracing import own_rules

OPTIONS = Options(strict=True)
DECOMPOSITIONS = decompositions(OPTIONS)

# PyTorch's own defaults, as (relative, absolute).
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}


class UntracedError(Exception):
    """PyTorch cannot run the sample or cannot trace it, or it has no single right answer."""


class RefusedError(Exception):
    """The backend named the operators that it would leave to PyTorch."""


@dataclass
class Sample:
    """A call. If any tensor requires a gradient, the gradients are its results."""

    function: Callable
    args: tuple
    kwargs: dict = field(default_factory=dict)
    symbolic: bool = False
    reference: Callable | None = None
    """What eager runs in its place, where PyTorch leaves part of the function's result open."""

    def __post_init__(self):
        self._leaves, self._structure = pytree.tree_flatten((self.args, self.kwargs))
        tensors = [x for x in self._leaves if isinstance(x, torch.Tensor)]
        self.tensors = [x.detach() for x in tensors]
        self._wants_gradient = [x.requires_grad for x in tensors]

    def __call__(self, *tensors):
        tensors = [
            x.detach().requires_grad_() if wants else x
            for x, wants in zip(tensors, self._wants_gradient, strict=True)
        ]
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        results = pytree.tree_leaves(self.function(*args, **kwargs))
        results = [x for x in results if isinstance(x, torch.Tensor)]
        if any(self._wants_gradient):
            results = _gradients(results, tensors)
        # PyTorch would make a returned view itself. Copying it makes braze compute it.
        return [x.clone() for x in results]

    def __str__(self):
        def describe(x):
            return f"{str(x.dtype)[6:]}{list(x.shape)}"

        arguments = pytree.tree_map_only(torch.Tensor, describe, (self.args, self.kwargs))
        return f"{arguments}{' symbolic' * self.symbolic}{' gradients' * any(self._wants_gradient)}"


def _gradients(results, tensors):
    results = [x for x in results if x.requires_grad]
    weights = [(torch.arange(x.numel()) % 7 - 2).to(x.dtype).view(x.shape) for x in results]
    weights = [x * (1 + 2j) if x.is_complex() else x for x in weights]
    leaves = [x for x in tensors if x.requires_grad]
    found = torch.autograd.grad(results, leaves, weights, allow_unused=True)
    return [x for x in found if x is not None]


@contextmanager
def _by_pytorch():
    try:
        yield
    except Exception as error:
        raise UntracedError(str(error)) from error


def _trace(sample):
    tracer = make_fx(
        dispatch_functionalize(lambda *tensors: sample(*tensors)),
        DECOMPOSITIONS,
        tracing_mode="symbolic" if sample.symbolic else "fake",
        _allow_non_fake_inputs=True,
    )
    with enable_python_dispatcher(), own_rules(OPTIONS):
        module = tracer(*sample.tensors)
    module.graph.eliminate_dead_code()
    return module


def _is_random(node):
    return node.target in LOWERINGS and LOWERINGS[node.target].is_random


def _widened(x):
    return x.cdouble() if x.is_complex() else x.double() if x.is_floating_point() else x


def as_close_as_eager(actual, expected, exact, pool=torch.max):
    """`actual` must be close to eager's result, or within twice eager's error of `exact()`.

    Fusion drops roundings and reorders sums, so where terms cancel, eager is no reference.
    """
    relative, absolute = TOLERANCES.get(expected.dtype.to_real(), (0, 0))
    actual, expected = actual.resolve_conj(), expected.resolve_conj()

    def is_near_the_exact_result():
        if _widened(expected).dtype == expected.dtype:
            return False
        truth = _widened(exact())
        slack = absolute + 2 * pool((expected - truth).abs().nan_to_num(0, 0, 0))
        return truth.isfinite() & ((actual - truth).abs() <= slack + relative * truth.abs())

    assert_close(
        actual, expected, relative=relative, absolute=absolute, or_else=is_near_the_exact_result
    )


def each_as_close_as_eager(actual, expected, exact):
    """Like `as_close_as_eager`, but each element is allowed only eager's error in that element."""
    as_close_as_eager(actual, expected, exact, pool=lambda errors: errors)


def _steps(x):
    return [int(step) for size, step in zip(x.shape, x.stride(), strict=True) if int(size) > 1]


def check(sample, compare=as_close_as_eager):
    """Raises unless the backend agrees with eager. Returns the operators that it compiled.

    `compare(actual, expected, exact)` raises if a result is wrong. `exact()` gives it in float64.
    """
    with _by_pytorch():
        module = _trace(sample)
    traced = module.graph.output_node().args[0]
    if not traced or any(map(_is_random, module.graph.nodes)):
        raise UntracedError("it is random, or gives no tensor")

    try:
        program = compile_graph(module, sample.tensors, OPTIONS)
    except braze.Error as error:
        if not str(error).startswith("strict"):
            raise
        raise RefusedError(str(error)) from error

    eager = replace(sample, function=sample.reference or sample.function)

    def exact():
        # Integers are promoted to the default dtype.
        with set_default_dtype(torch.float64):
            return eager(*map(_widened, sample.tensors))

    with _by_pytorch():
        expected = eager(*sample.tensors)
    results = program(list(sample.tensors))
    for i, (actual, wanted, node) in enumerate(zip(results, expected, traced, strict=True)):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if compare:
            compare(actual, wanted, lambda i=i: exact()[i])
        # What PyTorch's tracer promises is what the rest of a program relies on.
        if actual.numel() and _steps(actual) != _steps(wanted):
            assert _steps(actual) == _steps(node.meta["val"])
    return {node.target for node in module.graph.nodes}
