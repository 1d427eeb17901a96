"""The torch.compile backend: partitions, options, sizes, strides, randomness and the cache."""

import copy
import logging
import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import braze
from braze._torch import region
from braze._torch.options import Options
from braze._torch.program import compile_graph


@pytest.fixture(autouse=True)
def compiles(regions, monkeypatch):
    """Records how many regions are loaded, and the kernels of those that are compiled."""
    record = SimpleNamespace(regions=0, kernels=regions)
    load = region.Region.load

    def counted_load(*arguments):
        record.regions += 1
        return load(*arguments)

    monkeypatch.setattr(region.Region, "load", counted_load)
    return record


def compiled(function, dynamic=None, **options):
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options=options
    )


def strictly(function, dynamic=None):
    return compiled(function, dynamic, strict=True)


def test_needs_no_import_and_importing_needs_no_torch():
    script = """
import sys, torch
assert "braze" not in sys.modules
print(torch.compile(lambda x: x * 2 + 1, backend="braze")(torch.ones(2)).tolist())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "[3.0, 3.0]\n"
    plain = "import sys, braze; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", plain], check=True)


class TestPartition:
    @staticmethod
    def with_a_gap(x):
        early = x.exp()
        return early.digamma() * 2 + early + x.sin()

    def test_an_operator_that_we_lack_runs_between_two_regions(self, compiles, caplog):
        x = torch.randn(5, 9)
        with caplog.at_level(logging.INFO, "braze.torch"):
            assert_close(compiled(self.with_a_gap)(x), self.with_a_gap(x))
        assert list(map(len, compiles.kernels)) == [1, 1]
        assert "aten.digamma.default 'digamma': braze has no such operator" in caplog.text

    def test_strict_names_what_would_stay(self):
        with pytest.raises(Exception, match=r"strict, but .*\n.*aten.digamma.default"):
            strictly(self.with_a_gap)(torch.randn(5, 9))

    def test_a_dtype_that_we_lack_stays(self):
        def function(x):
            return (x * 2).to(torch.float8_e5m2).float() + 1

        x = torch.randn(3, 16)
        assert_close(compiled(function)(x), function(x))

    def test_a_size_that_depends_on_data_is_a_symbol(self, compiles):
        def function(x):
            return (x[x > 0] * 2).exp().sum()

        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            fast = compiled(function)
            for x in (torch.randn(40), torch.randn(40), -torch.rand(40)):
                assert_close(fast(x), function(x))
        assert compiles.regions == 2

    @pytest.mark.parametrize(
        ("options", "stays"),
        [
            ({"fuse_deny": ["aten.exp"]}, "aten.exp.default 'exp': the options deny it"),
            ({"fuse_allow": ["exp", "_softmax"]}, "aten.mul.Tensor 'mul': the options deny it"),
            ({"decompose_deny": ["_softmax"]}, "the options deny its decomposition"),
            ({"decompose_allow": ["_softmax"]}, "aten.hardswish.default 'hardswish'"),
        ],
    )
    def test_lists_leave_operators_to_pytorch(self, options, stays, caplog):
        def function(x):
            return functional.hardswish(x.exp() * 2).softmax(-1)

        x = torch.randn(4, 7)
        with caplog.at_level(logging.INFO, "braze.torch"):
            assert_close(compiled(function, **options)(x), function(x))
        assert stays in caplog.text

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"strikt": True}, "unknown option 'strikt'"),
            ({"strict": "yes"}, "expected True or False"),
            ({"fuse_deny": "mm"}, "expected a list"),
            ({"precision": "best"}, "expected 'exact', 'fast' or 'bfloat16'"),
        ],
    )
    def test_a_bad_option_is_named(self, options, message):
        with pytest.raises(Exception, match=message):
            compiled(lambda x: x + 1, **options)(torch.ones(2))


class TestTensors:
    def test_new_sizes_do_not_compile_again(self, compiles):
        def function(x, weight):
            return functional.layer_norm(x, x.shape[-1:], weight) / x.shape[0] ** 0.5

        fast = strictly(function, dynamic=True)
        for shape in ((5, 7), (9, 300), (2, 33)):
            x, weight = torch.randn(shape), torch.randn(shape[1])
            assert_close(fast(x, weight), function(x, weight))
        assert compiles.regions == 1

    def test_an_integer_argument_may_be_negative(self, compiles):
        fast = strictly(lambda x, n: x * n + n // 3, dynamic=True)
        for n in (5, -7, 2**40, -2):
            assert_close(fast(torch.arange(4), n), torch.arange(4) * n + n // 3)

    def test_inputs_are_read_in_place_and_outputs_keep_their_strides(self, monkeypatch):
        monkeypatch.setattr(region, "restride", lambda *_: pytest.fail("an input was copied"))
        fast = strictly(lambda x: x * 2, dynamic=True)
        images = torch.randn(2, 3, 4, 5)
        for x in (images.to(memory_format=torch.channels_last), images[..., 1::2], images.mT):
            assert_close(fast(x), x * 2, check_stride=True)

    def test_a_view_of_a_result_shares_its_memory(self):
        def function(x):
            y = x + 1
            return y, y.t()[1:], x.t()

        x = torch.randn(3, 4)
        y, view, of_input = strictly(function)(x)
        assert_close(view, (x + 1).t()[1:], check_stride=True)
        assert view.untyped_storage().data_ptr() == y.data_ptr()
        assert of_input.data_ptr() == x.data_ptr()

    def test_an_operator_may_return_other_strides_than_it_promised(self):
        @torch.library.custom_op("braze_test::by_columns", mutates_args=())
        def by_columns(x: torch.Tensor) -> torch.Tensor:
            return x.t().contiguous().t()

        by_columns.register_fake(torch.empty_like)
        x = torch.randn(3, 4)
        assert_close(compiled(lambda x: by_columns(x) + 1)(x), x + 1)

    def test_part_of_a_sliced_input_can_be_updated(self):
        whole = torch.zeros(4, 6)
        strictly(lambda x: x[0].add_(1).sum())(whole[:, :3])
        assert whole.nonzero().tolist() == [[0, 0], [0, 1], [0, 2]]

    def test_as_strided_sees_the_offset_that_eager_would_give(self):
        def function(x):
            x[1:].add_(100)
            return x.as_strided((2,), (1,), 3) + 0

        assert compiled(function)(torch.arange(9.0)[2:]).tolist() == [103, 104]
        torch.compiler.reset()
        fast = compiled(function)
        for x in (torch.arange(7.0), torch.arange(9.0)[2:]):
            assert fast(x).tolist() == [103, 104]

    def test_autocast_trains_in_bfloat16(self):
        model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 4))
        x, gradients = torch.randn(5, 8), []
        for run in (model, strictly(model)):
            with torch.autocast("cpu", torch.bfloat16):
                y = run(x)
            assert y.dtype == torch.bfloat16
            gradients.append(
                torch.autograd.grad(y.float().square().sum(), list(model.parameters()))
            )
        assert_close(*gradients, atol=0.03, rtol=0.03)

    @pytest.mark.parametrize(
        ("function", "operand", "kind"),
        [
            (lambda x, i: x[i], [0, 3], IndexError),
            (lambda x, i: functional.embedding(i, x[:, None]), [-1, 0], IndexError),
            (lambda x, i: x.scatter(0, i, 1.0), [7, 0], RuntimeError),
            (lambda x, i: x.long()[:2] // i, [1, 0], RuntimeError),
        ],
    )
    def test_a_fault_raises_as_in_eager(self, function, operand, kind):
        arguments = torch.ones(3), torch.tensor(operand)
        for run in (function, strictly(function)):
            with pytest.raises(kind) as caught:
                run(*arguments)
        assert isinstance(caught.value, braze.Error)

    @pytest.mark.parametrize(
        "function",
        [
            lambda x, i: functional.embedding(i.int(), x[:, None]),
            lambda x, i: x.index_select(0, i),
            lambda x, i: x.gather(0, i),
            lambda x, i: x.scatter(0, i, 1.0),
        ],
    )
    def test_a_fault_gives_the_index_as_it_was_written(self, function):
        with pytest.raises(braze.Error, match="index -1 is out of range for an axis of size 4"):
            strictly(function)(torch.ones(4), torch.tensor([2, -1]))


class TestInputsOfARegion:
    """Nothing in PyTorch checks that an operator returns what its fake promised."""

    @staticmethod
    def region():
        x = torch.ones(2, 3)
        graph = make_fx(lambda x: [x + 1], tracing_mode="fake")(x)
        return compile_graph(graph, [x], Options(strict=True))

    @staticmethod
    def freed():
        x = torch.ones(2, 3)
        x.untyped_storage().resize_(0)
        return x

    def test_what_cannot_be_read_as_it_was_traced_is_refused(self):
        run, x = self.region(), torch.ones(2, 3)
        for given, message in [
            (x[:1], r"is torch.float32\[1, 3\] on cpu, but .* torch.float32\[2, 3\]"),
            (x.half(), r"is torch.float16\[2, 3\]"),
            (x.int(), r"is torch.int32\[2, 3\]"),
            (x.to("meta"), "on the meta device"),
            (x.to_sparse(), "its layout is torch.sparse_coo"),
            (TwoTensor(x, x), "is a TwoTensor"),
            (FakeTensorMode().from_tensor(x), "is a FakeTensor"),
            (self.freed(), "its storage has 0 of the 24 bytes"),
        ]:
            with pytest.raises(braze.Error, match=message):
                run([given])

    def test_lazy_negations_and_zeros_are_resolved(self):
        run, x = self.region(), torch.randn(2, 3)
        subclass = type("Subclass", (torch.Tensor,), {})
        for given in (x._neg_view(), torch._efficientzerotensor(2, 3), x.as_subclass(subclass)):
            assert run([given])[0].tolist() == (given + 1).tolist()


class TestPrecision:
    def test_exactly_rounded_operators_give_eagers_bits(self):
        def function(a, b, c):
            return [
                *(a * b + c, a / b, a / 3.3, 3.3 / a, 0.1 - a, a.reciprocal(), (a * 1e6) // 0.1),
                *(a // b, a % b, a.addcdiv(b, c, value=0.3), b.copysign(c), c.signbit()),
            ]

        a, b, c = torch.randn(3, 1003).unbind()
        c[:2] = torch.tensor([math.nan, -math.nan])
        assert_close(strictly(function)(a, b, c), function(a, b, c), rtol=0, atol=0, equal_nan=True)

    @pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs FMA")
    def test_an_operator_that_eager_rounds_once_is_rounded_once(self):
        def function(a, b, c):
            return [
                *(a.add(b, alpha=0.3), a.sub(b[:1], alpha=0.4), torch.rsub(a, b, alpha=0.7)),
                *(a.addcmul(b, c, value=0.2), a.lerp(b, c), a.lerp(b, 0.7)),
                *(a.add(0.7, alpha=0.3), *torch._foreach_addcmul([c], [a], [b], 0.9)),
            ]

        inputs = torch.randn(3, 1003).unbind()
        assert_close(strictly(function)(*inputs), function(*inputs), rtol=0, atol=0)

    def test_a_bound_beyond_an_integer_type_does_not_wrap(self):
        x = torch.tensor([0, 44, 200, 255], dtype=torch.uint8)
        assert strictly(lambda x: x.clamp(-1, 300))(x).tolist() == x.tolist()

    def test_fast_is_compiled_apart_from_exact(self):
        x = torch.arange(200.0)
        for precision, wanted in (("fast", x * (1 / 3)), ("exact", x / 3)):
            torch.compiler.reset()
            assert compiled(lambda x: x / 3, precision=precision)(x).equal(wanted)


class TestRandom:
    def test_dropout_fuses_and_follows_the_seed(self, compiles):
        fast = strictly(lambda x: functional.dropout(x + 1, 0.25) * 3)
        x = torch.zeros(400, 500)
        draws = []
        for seed in (1, 1, 2):
            torch.manual_seed(seed)
            draws.append(fast(x))
        assert list(map(len, compiles.kernels)) == [1]
        assert draws[0].equal(draws[1])
        assert not draws[0].equal(draws[2])
        assert not fast(x).equal(draws[2])
        assert_close(draws[0].unique(), torch.tensor([0.0, 4.0]))
        assert abs((draws[0] == 0).float().mean() - 0.25) < 0.005

    def test_draws_have_their_distributions_and_are_independent(self):
        def function(x):
            return (
                torch.rand_like(x),
                torch.rand_like(x),
                torch.randn_like(x),
                torch.randint(-2, 5, x.shape),
            )

        a, b, normal, whole = strictly(function)(torch.empty(200_000))
        assert 0 <= a.min() <= a.max() < 1
        assert_close(a.histc(10, 0, 1), torch.full((10,), 20_000.0), rtol=0.03, atol=0)
        pairs = torch.stack([a[1:], a[:-1], b[1:], normal[1:]])
        assert_close(pairs.corrcoef(), torch.eye(4), rtol=0, atol=0.01)
        moments = torch.stack([(normal**power).mean() for power in (1, 2, 4)])
        assert_close(moments, torch.tensor([0.0, 1.0, 3.0]), rtol=0.02, atol=0.01)
        assert_close(
            (whole + 2).bincount() / len(whole), torch.full((7,), 1 / 7), rtol=0.03, atol=0
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda p: torch.optim.AdamW(p, lr=0.01, foreach=True),
        lambda p: torch.optim.Adam(p, lr=0.01, weight_decay=0.1, amsgrad=True, foreach=True),
        lambda p: torch.optim.SGD(p, lr=0.1, momentum=0.9, weight_decay=0.1, foreach=True),
    ],
    ids=["AdamW", "Adam", "SGD"],
)
def test_an_optimiser_step_follows_eager(make, compiles):
    eager = [torch.nn.Parameter(torch.randn(shape)) for shape in ((5, 7), (9,))]
    ours = copy.deepcopy(eager)
    steps = (
        make(eager).step,
        torch.compile(make(ours).step, backend="braze", options={"strict": True}),
    )
    for _ in range(3):
        for a, b in zip(eager, ours, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for step in steps:
            step()
    assert_close(ours, eager)
    assert 0 < max(map(len, compiles.kernels)) <= 3 * len(eager)


def test_l1_decay_fuses_into_one_kernel_for_each_tensor(compiles):
    def step(weights, gradients):
        decayed = torch._foreach_add(gradients, torch._foreach_sign(weights), alpha=0.01)
        return torch._foreach_add(weights, decayed, alpha=-0.1)

    weights, gradients = ([torch.randn(4, 6), torch.randn(11)] for _ in range(2))
    assert_close(strictly(step)(weights, gradients), step(weights, gradients))
    assert list(map(len, compiles.kernels)) == [2]


@pytest.mark.usefixtures("cache")
class TestCache:
    def test_an_equal_graph_is_loaded_and_another_compiled(self, cache):
        x, seen = torch.randn(6), set()
        for scale in (2, 2, 3, 2):
            torch.compiler.reset()
            assert_close(strictly(lambda x, scale=scale: x.exp() * scale)(x), x.exp() * scale)
            seen |= {entry.stat().st_ino for entry in cache.glob("*.artifact")}
        assert len(seen) == 2

    def test_a_hit_cannot_skip_a_refusal(self):
        """An offset counts from the storage's start, which only a new tensor is sure to be."""
        x = torch.arange(8.0)[4:]
        for function in (
            lambda x: x.lgamma().as_strided((2,), (1,), 0) * 2,
            lambda x: x.as_strided((2,), (1,), 0) * 2,
        ):
            assert_close(compiled(function)(x), function(x))

    def test_the_default_dtype_is_part_of_the_key(self):
        def is_above(dtype):
            torch.compiler.reset()
            torch.set_default_dtype(dtype)
            return strictly(lambda x: x > 2**24 + 0.5)(torch.tensor([1, 2**24 + 1])).tolist()

        try:
            assert is_above(torch.float32) == [False, False]
            assert is_above(torch.float64) == [False, True]
        finally:
            torch.set_default_dtype(torch.float32)
