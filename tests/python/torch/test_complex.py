"""Complex tensors are compiled as pairs of floats, and match eager."""

import itertools
import logging
import math

import pytest
import torch
from torch import fft
from torch.testing import assert_close
from torch_samples import Sample, check

import braze
from braze._torch.ops.fourier import fourier_transform

pytestmark = [pytest.mark.usefixtures("regions"), pytest.mark.filterwarnings("ignore")]


def compiled(function, dynamic=None, **options):
    options = {"strict": True, **options}
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options=options
    )


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    weights = torch.randn(
        result.shape, dtype=result.dtype, generator=torch.Generator().manual_seed(1)
    )
    return result, torch.autograd.grad(result, inputs, weights, allow_unused=True)


def rotate(x, turns):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[:, None]).flatten(-2).type_as(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_rotary_embedding_is_one_kernel_in_each_pass(dtype, regions):
    fast = compiled(rotate, dynamic=True)
    for length in (5, 9):
        x, turns = randn(2, length, 3, 16, dtype=dtype), randn(length, 8)
        assert_close(*(with_gradients(lambda x, f=f, t=turns: f(x, t), x) for f in (fast, rotate)))
    assert list(map(len, regions)) == [1, 1]


PLACES = torch.tensor([2, 0, 2])
FUNCTIONS = {
    "arithmetic": lambda a, b: (a * b - 2j) / (b + 3) + torch.add(-a, b, alpha=1 - 2j),
    "functions": lambda a, b: a.exp() + b.log() * a.sqrt() + b**2 + a.reciprocal(),
    "polar": lambda a, b: torch.polar(a.abs(), b.angle()),
    "parts": lambda a, b: torch.complex(a.imag[:1], b.real[:, :1]) * a.real,
    "conjugates": lambda a, b: a.conj() * b.mH.T + a.conj().conj() + b.conj_physical(),
    "reductions": lambda a, b: a.sum(0) * b.mean(-1).cumsum(0)[-1] + a.mean(),
    "choices": lambda a, b: torch.where((a.real > 0) | (a == b), a, 1j) * (a != 0),
    "joins": lambda a, b: torch.stack([torch.cat([a, b.real], -1), b.repeat(1, 2)], -1).flip(0),
    "indexing": lambda a, b: a[PLACES, 1:].index_add(0, PLACES, b[:3, :-1], alpha=2j),
    "views": lambda a, b: a.T[None, ::2].squeeze(0).split(1, -1)[1] * b.diagonal().expand(3, -1),
    "casts": lambda a, b: (a.cdouble() * b.real.long()).cfloat() + b.double(),
    "products": lambda a, b: torch.addmm(a[:, :4], a, b.mH, beta=2j) + (a[None] @ b.T[None])[0],
    "padding": lambda a, b: torch.nn.functional.pad(a, (1, 2), value=3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_and_gradients_match_eager(name):
    function = FUNCTIONS[name]
    a, b = randn(4, 6), randn(6, 4).T
    assert_close(with_gradients(compiled(function), a, b), with_gradients(function, a, b))


@pytest.mark.parametrize("name", ["arithmetic", "reductions", "joins", "conjugates"])
def test_sizes_may_be_symbolic_or_zero(name):
    fast = compiled(FUNCTIONS[name], dynamic=True)
    for shape in ((4, 6), (3, 7), (3, 0)):
        a, b = (randn(*shape, dtype=torch.complex128) for _ in range(2))
        assert_close(fast(a, b), FUNCTIONS[name](a, b), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_infinities_nan_and_extremes_match_eager(dtype):
    def function(z):
        column = z[:, None]
        unary = (z.abs(), z.angle(), z.exp(), z.log(), z.sqrt(), z.reciprocal(), column.mean(1))
        return *unary, z * 2, column + z, column - z, column * z, column[::3] / (z * 1j)

    limits = torch.finfo(dtype)
    edges = [0.0, limits.tiny / 64, 1e-20, 0.3, 1.0, 89.0, 1e20, limits.max * 0.9, math.inf]
    x = torch.tensor([*edges, *(-x for x in edges), math.nan], dtype=dtype)
    z = torch.complex(x[:, None], x).flatten()
    for actual, expected in zip(compiled(function)(z), function(z), strict=True):
        # The error of a part is measured against the whole number's magnitude.
        is_finite = expected.isfinite()
        assert_close(actual[is_finite], expected[is_finite], atol=limits.tiny, rtol=8 * limits.eps)
        if expected.is_complex():
            actual, expected = torch.view_as_real(actual), torch.view_as_real(expected)
        assert actual.isnan().equal(expected.isnan())
        assert actual.isposinf().equal(expected.isposinf())
        assert actual.isneginf().equal(expected.isneginf())


def test_inputs_and_gradients_may_be_lazily_conjugated():
    def function(a, b):
        return a * b[1:]

    fast = compiled(function)
    a, b = randn(3).requires_grad_(), randn(4)
    for x, y in ((a, b), (a.conj(), b), (a, b.conj())):
        assert_close(fast(x, y), function(x, y))
        weights = randn(3).conj()
        assert_close(*(torch.autograd.grad(f(x, y), a, weights) for f in (fast, function)))


def test_results_have_eagers_strides_and_views_share_memory():
    def function(z):
        y = z.T * 2
        return y, y[1], torch.view_as_real(y), y.conj(), z[0], z.abs().T

    z = randn(3, 5)
    actual, expected = compiled(function)(z), function(z.clone())
    assert [x.stride() for x in actual] == [x.stride() for x in expected]
    for results in (actual, expected):
        results[0].mul_(1j)
    assert_close(actual, expected)
    assert actual[4].data_ptr() == z.data_ptr()


@pytest.mark.parametrize(
    "function",
    [lambda z: z * 2j, lambda z: (z * z).T, lambda z: z.T.abs()],
    ids=["new", "view", "real"],
)
def test_a_result_may_be_changed_in_place_while_training(function):
    z, fast = randn(3, 4), compiled(function)
    assert_close(*(with_gradients(lambda z, f=f: f(z).add_(1), z) for f in (fast, function)))


def test_an_input_is_read_before_it_is_written():
    def function(z, x):
        before = z.clone()
        z[1:] *= 1j
        torch.view_as_complex(x).add_(z)
        return before

    inputs = randn(4), torch.randn(4, 2)
    copies = [x.clone() for x in inputs]
    assert_close(compiled(function)(*inputs), function(*copies))
    assert_close(inputs, copies)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: fft.ifft(fft.fft2(z, norm="ortho") * z, dim=0, norm="forward"),
        lambda z: fft.irfft(fft.rfft(z.real, n=16) * z[:, :9], n=15),
        lambda z: fft.irfft2(fft.rfft2(z.imag, norm="forward"), norm="ortho") + fft.fft(z.real),
    ],
    ids=["complex", "real", "planes"],
)
def test_fourier_transforms_match_eager(function):
    z = randn(6, 10, dtype=torch.complex128)
    assert_close(with_gradients(compiled(function), z), with_gradients(function, z))


def test_pytorch_runs_what_has_no_rule_or_is_faster(caplog, regions):
    def function(z):
        return fft.fft((z * z).conj().tanh()).conj() * z.as_strided((3,), (1,), 2)

    z = randn(4, 3)
    with caplog.at_level(logging.INFO, "braze.torch"):
        assert_close(compiled(function, strict=False)(z), function(z))
    left = {x.getMessage().split()[3] for x in caplog.records if x.name == "braze.torch"}
    assert left == {"aten.tanh.default", "aten._fft_c2c.default"}
    assert len(regions) == 2


def test_a_conjugates_imaginary_part_is_negated():
    def function(z):
        return (z * z).conj().imag * z.conj().real

    z = randn(5)
    fast = compiled(function, strict=False)
    assert_close(with_gradients(fast, z), with_gradients(function, z))


def test_the_transform_of_pairs_means_the_same_in_eager():
    x = torch.randn(3, 8, 2, dtype=torch.float64)
    for scaling, is_inverse, is_one_sided in itertools.product(range(3), *[(False, True)] * 2):
        signal = x[..., :1] if is_one_sided and not is_inverse else x
        check(Sample(fourier_transform, (signal, 1, 8, is_inverse, is_one_sided, scaling)))


def test_a_denied_operator_is_not_rewritten():
    with pytest.raises(Exception, match=r"aten\.exp\.default") as error:
        compiled(lambda z: z.exp() * z, fuse_deny=["exp"])(randn(3))
    assert isinstance(error.value.inner_exception, braze.Error)
    assert "aten.mul" not in str(error.value.inner_exception)
