"""The `freezing` option compiles parameters as constants, and notices when they change."""

import copy
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from braze import _native
from braze._torch import freezing
from braze._torch.fingerprint import Fingerprint

pytestmark = pytest.mark.usefixtures("regions")


def frozen(model, dynamic=None, **options):
    options = {"freezing": True, **options}
    return torch.compile(model, backend="braze", dynamic=dynamic, fullgraph=True, options=options)


@torch.no_grad()
def check(fast, model, *inputs):
    assert_close(fast(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


@pytest.fixture
def constants(monkeypatch):
    """For each program that is compiled, how many of its inputs are constants."""
    counts, compile_real_graph = [], freezing.compile_real_graph

    def recorded(module, options, given):
        counts.append(len(given))
        return compile_real_graph(module, options, given)

    monkeypatch.setattr(freezing, "compile_real_graph", recorded)
    return counts


def linear():
    """Its weight is large enough to be sampled, and it has no bias to give a change away."""
    return nn.Linear(64, 64, bias=False)


def convolution_with_norm():
    model = nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
    model(torch.randn(4, 8, 6, 6) * 3 + 1)
    return model.eval()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_batch_norm_folds_to_a_multiply_add(layout, constants, monkeypatch):
    def recorded(*arguments):
        loaded = compile_model(*arguments)
        op_counts.append(loaded.op_count)
        return loaded

    op_counts, compile_model = [], _native.Model.compile
    monkeypatch.setattr(_native.Model, "compile", recorded)
    model = convolution_with_norm().to(memory_format=layout)
    x = torch.randn(2, 8, 9, 9).contiguous(memory_format=layout)
    for variant in (model, model[::2]):
        check(frozen(variant), variant, x)
    assert constants == [6, 2]
    with_norm, without_norm = op_counts
    # A multiply and an add, each with its constant.
    assert with_norm - without_norm <= 4


def take_a_step(model, wrap=lambda step: step, **options):
    """Changes one element, which no sample covers."""
    model.weight[5, 7].backward()
    wrap(torch.optim.Adam(model.parameters(), lr=0.1, **options).step)()


@torch.no_grad()
def set_one_element(model):
    model.weight[5, 7] = 9


@torch.no_grad()
def set_one_element_in_a_region(model):
    torch.compile(set_one_element, backend="braze")(model)


def replace_data_twice(model):
    """The second copy may well take the address that the weight had at first."""
    for _ in range(2):
        model.weight.data = model.weight.data.clone()
        model.weight.data[5, 7] += 9


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict(linear().state_dict()),
    "assigned state": lambda model: model.load_state_dict(linear().state_dict(), assign=True),
    "optimiser": take_a_step,
    "fused optimiser": lambda model: take_a_step(model, fused=True),
    "compiled optimiser": lambda model: take_a_step(model, torch.compile(backend="braze")),
    "compiled fused optimiser": lambda model: take_a_step(
        model, torch.compile(backend="braze"), fused=True
    ),
    "one element": set_one_element,
    "one element in inference mode": torch.inference_mode()(set_one_element),
    "one element in a region": set_one_element_in_a_region,
    "through data": lambda model: model.weight.data.mul_(2),
    "through NumPy": lambda model: model.weight.detach().numpy().fill(0.5),
    "new data": replace_data_twice,
    "new parameter": lambda model: setattr(model, "weight", linear().weight),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(change, constants):
    model, x = linear(), torch.randn(3, 64)
    fast = frozen(model)
    check(fast, model, x)
    CHANGES[change](model)
    for _ in range(2):
        check(fast, model, x)
    assert [count for count in constants if count] == [1, 1]


def test_new_running_statistics_are_noticed():
    model, x = convolution_with_norm(), torch.randn(2, 8, 9, 9)
    fast = frozen(model)
    check(fast, model, x)
    model.train()(x + 5)
    check(fast, model.eval(), x)


def test_instances_that_take_turns_compile_once(constants):
    models, x = [linear() for _ in range(freezing._MOST_VARIANTS + 2)], torch.randn(3, 64)
    fast = frozen(lambda model, x: model(x))
    for model in models * 2:
        check(fast, lambda model, x: model(x), model, x)
    assert constants == [1] * freezing._MOST_VARIANTS + [0]


def test_parameters_that_keep_changing_are_left_unfrozen(constants):
    model, x = nn.LayerNorm(8), torch.randn(3, 8)
    fast = frozen(model)
    for _ in range(freezing._MOST_COMPILES + 3):
        model.bias.data[3] += 1
        check(fast, model, x)
    assert constants == [2] * freezing._MOST_COMPILES + [0]


@torch.inference_mode()
def test_an_inference_tensor_is_frozen_only_if_it_is_compared_whole(constants):
    model, x = nn.Linear(64, 64), torch.randn(3, 64)
    fast = frozen(model)
    check(fast, model, x)
    model.weight[5, 7] = 9
    check(fast, model, x)
    assert constants == [1]
    model.bias[5] = 9
    check(fast, model, x)
    assert constants == [1, 1]


def test_training_ignores_the_option(constants):
    model, x = linear(), torch.randn(3, 64)
    gradients = (torch.autograd.grad(f(x).sum(), model.weight) for f in (frozen(model), model))
    assert_close(*gradients)
    assert constants == []


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.layer = nn.Embedding(100, 64), linear()
        self.count = nn.Buffer(torch.zeros(64))

    def forward(self, tokens):
        self.count[:8] += 1
        return self.layer(self.table(tokens)) + self.count


def test_tables_and_buffers_that_are_written_stay_inputs(constants):
    model = Counter()
    twin, fast = copy.deepcopy(model), frozen(model, dynamic=True)
    for length in (3, 5, 9):
        check(fast, twin, torch.arange(length))
        model.table.weight.data[2] = twin.table.weight.data[2] = length
    assert_close(model.count, twin.count)
    assert constants == [1]


@torch.no_grad()
def test_pytorch_still_gets_the_parameter_itself(constants):
    model = linear()

    def function(x):
        return model(x).digamma() + model.weight.digamma()[0], model.weight.t(), model.weight * 2

    fast, x = frozen(function), torch.zeros(3, 64)
    check(fast, function, x)
    assert fast(x)[1].data_ptr() == model.weight.data_ptr()
    fast(x)[2].zero_()
    check(fast, function, x)
    assert constants == [1]


@torch.no_grad()
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_dtypes(dtype, constants):
    model, x = linear().to(dtype), torch.randn(3, 64, dtype=dtype)
    assert_close(frozen(model)(x), model(x))
    assert constants == [1]


def test_a_fingerprint_outlives_its_memory_without_matching_what_comes_next():
    memory = bytearray(4 * 4096)
    first = torch.frombuffer(memory, dtype=torch.float32)
    known, storage = Fingerprint(first), weakref.ref(first.untyped_storage())
    assert known.matches(first)
    del first
    assert storage() is None
    assert not known.matches(torch.frombuffer(memory, dtype=torch.float32))
