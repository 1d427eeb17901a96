"""How a function from braze.paddle.to_static behaves: arguments, state, fallbacks and refusals."""

import copy
import dataclasses
import functools
import gc
import pickle
import subprocess
import sys
import types

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paddle import nn
from paddle.static import InputSpec
from paddle_eager import assert_agree, tensors_of

import braze
from braze.paddle import to_static

ROWS = InputSpec([None, 4])
ANY = InputSpec([None, None])


def rows(count, width=4):
    return np.random.default_rng(count).uniform(0.5, 2, (count, width)).astype(np.float32)


def left_names(compiled):
    return [operation.split()[0] for operation in compiled.report().left]


def test_importing_braze_does_not_import_paddle():
    code = "import braze, sys; assert 'paddle' not in sys.modules; braze.paddle.to_static"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_tensors_are_read_and_written_where_they_are(monkeypatch):
    layer = nn.Linear(4, 3)
    compiled, x = to_static(layer, [ROWS]), paddle.to_tensor(rows(5))
    compiled(x)
    seen, run = [], braze.Executable._run_on_addresses

    def recorded(self, tensors, allocate):
        results = run(self, tensors, allocate)
        seen.extend(tensor.data_ptr() for tensor in tensors + results)
        return results

    monkeypatch.setattr(braze.Executable, "_run_on_addresses", recorded)
    y = compiled(x)
    assert sorted(seen) == sorted(t.data_ptr() for t in (x, layer.weight, layer.bias, y))


def test_a_compiled_layer_shares_its_parameters_and_mode():
    layer = nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.9))
    compiled, x = to_static(layer, [ROWS]), paddle.to_tensor(rows(9))
    assert list(compiled.state_dict()) == list(layer.state_dict())
    assert len(nn.Sequential(compiled).parameters()) == 2
    assert (compiled(x) == 0).any()
    compiled.eval()
    assert not layer.training
    for _ in range(2):
        assert_allclose(compiled(x), layer(x), 1e-5, 1e-6)
        layer[0].weight.set_value(paddle.randn([4, 3]))
    assert compiled.report().compiles == 2


def test_freezing_and_casting_parameters_is_seen():
    layer = nn.Linear(4, 3)
    compiled = to_static(layer, [ROWS])
    layer.weight.stop_gradient = True
    assert_agree(compiled, layer, [rows(2)])
    layer.weight.stop_gradient = False
    assert_agree(compiled, layer, [rows(2)])
    layer.to(dtype="float64")
    assert_agree(compiled, layer, [rows(2).astype(np.float64)], 1e-12)


def test_a_compiled_layer_is_the_layer_in_all_else():
    layer = nn.Sequential(nn.Linear(4, 3))
    compiled, x = to_static(layer, [ROWS]), paddle.to_tensor(rows(2))
    assert isinstance(compiled, nn.Sequential)
    assert compiled[0] is layer[0]
    expected = compiled(x)
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert_array_equal(twin(x), expected)
        twin[0].weight.set_value(paddle.zeros([4, 3]))
        assert_array_equal(twin(x), np.zeros((2, 3)))
        assert twin.report().compiles == 1
    assert_array_equal(compiled(x), expected)


def test_a_function_sees_the_mode_of_any_layer_that_it_reaches():
    layers = {"dropout": nn.Dropout(0.9)}
    compiled = to_static(functools.partial(lambda name, x: layers[name].forward(x), "dropout"))
    x = paddle.ones([50])
    assert (compiled(x) == 0).any()
    layers["dropout"].eval()
    assert_array_equal(compiled(x), x)


def test_each_trace_sees_the_function_as_it_is_now():
    def scaled(x):
        return x * scale

    def doubled(function):
        return functools.wraps(function)(lambda x: function(x) * 2)

    for scale in (2, 3):
        assert to_static(scaled)(paddle.ones([])).item() == scale
    assert to_static(doubled(scaled))(paddle.ones([])).item() == 6


def test_a_table_may_be_cut_to_an_unknown_length():
    table = paddle.to_tensor(rows(50))

    def function(x):
        return (x * table[: x.shape[0]]).sin()

    compiled = to_static(function, [ROWS], strict=True)
    for count in (1, 7):
        assert_agree(compiled, function, [rows(count)])
    assert compiled.report().compiles == 1


def test_as_a_decorator_of_a_method():
    class Scale(nn.Layer):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        @to_static(input_spec=[ROWS])
        def forward(self, x):
            return x * self.factor

    class Shifted(Scale):
        def forward(self, x):
            return super().forward(x) + 1

    two, three = Scale(2), Shifted(3)
    for count in (1, 3):
        assert_array_equal(two(paddle.to_tensor(rows(count))), rows(count) * 2)
        assert_array_equal(three(paddle.to_tensor(rows(count))), rows(count) * 3 + 1)
    assert two.forward.report().compiles == 1


def test_arguments_and_results_may_be_nested_and_named():
    def function(pair, options, power=2):
        total = pair[0] ** power + pair[1] * options["scale"]
        return {"total": total, "rest": [None, 3, (pair[0], total)]}

    compiled = to_static(function, [[ROWS, ROWS]])
    for count, power in [(2, 2), (5, 2), (5, 3)]:
        x = paddle.to_tensor(rows(count))
        result = compiled([x, rows(count)], power=power, options={"scale": 0.5})
        assert_allclose(result["total"], rows(count) ** power + rows(count) / 2, 1e-6)
        assert result["rest"][:2] == [None, 3]
        assert result["rest"][2][0] is x
        assert result["rest"][2][1] is result["total"]
    assert compiled.report().compiles == 2


def test_dataclasses_go_in_and_out():
    pair = dataclasses.make_dataclass("Pair", ["x", "factor"], frozen=True)
    result = to_static(lambda p: pair(p.x * p.factor, 5))(pair(paddle.ones([2]), 3))
    assert (result.x.tolist(), result.factor) == ([3, 3], 5)


def test_strided_and_empty_tensors():
    def function(x):
        return paddle.tanh(x).sum(0)

    compiled = to_static(function, [ANY])
    assert_agree(lambda x: compiled(x.T[1:]), lambda x: function(x.T[1:]), [rows(3)])
    assert_array_equal(compiled(paddle.zeros([0, 3])), np.zeros(3))


def test_a_size_of_one_may_still_broadcast():
    def function(a, b):
        return a * b

    compiled = to_static(function, [ANY, ANY])
    for shapes, compiles in [([(3, 4), (3, 4)], 1), ([(1, 1), (1, 1)], 1), ([(1, 4), (3, 1)], 2)]:
        assert_agree(compiled, function, [rows(*shape) for shape in shapes])
        assert compiled.report().compiles == compiles
    with pytest.raises(braze.Error, match=r"'argument 1'.* must be 2, like .* 'argument 0'"):
        compiled(paddle.ones([2, 4]), paddle.ones([3, 4]))


def test_gradients_stop_where_they_do_eagerly():
    def function(x, unused):
        with paddle.no_grad():
            frozen = paddle.exp(x)
        return x * frozen * x.detach() + unused.detach(), frozen

    compiled = to_static(function)
    assert_agree(compiled, function, [rows(2), rows(2)])
    x, unused = tensors_of([rows(2), rows(2)])
    y, frozen = compiled(x, unused)
    y.sum().backward()
    assert frozen.stop_gradient
    assert unused.grad is None
    with paddle.no_grad():
        assert compiled(x, unused)[0].stop_gradient
    assert compiled.report().backward == ()


def test_some_gradients_of_some_outputs():
    layer = nn.Linear(4, 4)

    def function(x):
        return layer(x).exp(), layer(x).sin()

    [x] = tensors_of([rows(2)])
    for variable in (x, layer.bias):
        gradients = [paddle.grad(f(x)[1].sum(), variable) for f in (to_static(function), function)]
        assert_allclose(gradients[0][0], gradients[1][0], 1e-5, 1e-6)


def test_an_operator_that_braze_lacks_runs_between_regions(caplog):
    def function(x):
        y = paddle.exp(x) * 0.5
        return paddle.digamma(y).reshape([x.shape[0], 2, 2]).sum(1) + y[:, :2]

    compiled = to_static(function, [ROWS])
    for count in (2, 7):
        assert_agree(compiled, function, [rows(count)])
    assert left_names(compiled) == ["pd_op.digamma"]
    assert "braze does not have pd_op.digamma" in caplog.text
    assert compiled.report().compiles == 2
    with pytest.raises(braze.Error, match=r"(?s)strict.*pd_op.digamma"):
        to_static(function, strict=True)(paddle.ones([2, 4]))


def test_shapes_and_loops_that_depend_on_data():
    def selected(x):
        return paddle.masked_select(x * 2, x > 1).sqrt().sum()

    def looped(x):
        y = x.exp()
        while y.sum() < 500:
            y = y * 2
        return y + 1

    def branched(x):
        return x * 2 if x.sum() > 20 else x.exp()

    for function, left in [(selected, 1), (looped, 0), (branched, 0)]:
        compiled = to_static(function, [ROWS])
        for count in (2, 7):
            # Paddle's own programs cannot differentiate this loop.
            with paddle.set_grad_enabled(function is not looped):
                assert_agree(compiled, function, [rows(count)])
        assert len(compiled.report().left) == left


def test_a_shape_may_come_in_a_tensor():
    def function(x, shape):
        return x.exp().reshape(shape)

    compiled = to_static(function, [ROWS, InputSpec([2], "int64")])
    for shape in ([2, 6], [6, 2], [-1, 3]):
        assert_agree(compiled, function, [rows(3), np.array(shape)])
    assert compiled.report()[2:] == ({}, 1)


@pytest.mark.parametrize("deny", [[], ["split_with_num"], ["concat"], ["full"]])
def test_any_operator_may_be_denied(deny):
    def function(x):
        first, second = paddle.split(paddle.tanh(x), 2, 1)
        y = paddle.concat([second * 2, first], 1)
        z = paddle.exp(y)
        w = y + 1
        w[:, 0] = 3
        return z * w

    compiled = to_static(function, [ROWS], deny=deny)
    assert_agree(compiled, function, [rows(3)])
    assert bool(compiled.report().left) == bool(deny)


@pytest.mark.parametrize("deny", [[], ["batch_norm", "assign_out"]])
def test_buffers_and_arguments_are_changed_in_place(deny):
    class Counter(nn.Layer):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1D(4)
            self.register_buffer("count", paddle.ones([1]))

        def forward(self, x, log):
            y = self.norm(self.norm(x) * self.count).sin()
            self.count = self.count + 1
            log[0] = self.count[0]
            return y

    layer, eager = Counter(), Counter()
    compiled = to_static(layer, [ROWS], deny=deny)
    logs = [paddle.zeros([2]), paddle.zeros([2])]
    for count in (3, 6):
        arrays = [rows(count)]
        assert_agree(lambda x: compiled(x, logs[0]), lambda x: eager(x, logs[1]), arrays, 1e-3)
    assert logs[0].tolist() == logs[1].tolist() == [3, 0]
    for got, wanted in zip(layer.state_dict().values(), eager.state_dict().values(), strict=True):
        assert_allclose(got, wanted, 1e-5, 1e-6)


def test_paddle_can_save_a_model_with_a_compiled_part(tmp_path):
    layer = nn.Linear(4, 3)
    model = nn.Sequential(to_static(layer, [ROWS]))
    paddle.jit.save(model, str(tmp_path / "model"), [InputSpec([None, 4], name="x")])
    [y] = braze.compile(tmp_path / "model.json").run({"x": rows(2)}).values()
    assert_allclose(y, layer(paddle.to_tensor(rows(2))), 1e-5, 1e-6)


def test_what_a_forward_pass_saves_is_freed():
    compiled = to_static(nn.Softmax(), [ROWS])
    [x] = tensors_of([rows(3)])

    def tensors_alive():
        for _ in range(5):
            compiled(x)
            compiled(x).sum().backward()
        gc.collect()
        return sum(isinstance(each, paddle.Tensor) for each in gc.get_objects())

    assert tensors_alive() == tensors_alive()


def test_autograd_that_would_be_wrong_is_refused():
    compiled = to_static(nn.Softmax())
    [x] = tensors_of([rows(3)])
    with pytest.raises(Exception, match="no second derivative"):
        paddle.grad(compiled(x).square().sum(), x, create_graph=True)
    loss = compiled(x).sum()
    loss.backward(retain_graph=True)
    with pytest.raises(Exception, match="only one backward pass"):
        loss.backward()
    y = compiled(x)
    loss = y.sum()
    y.detach().add_(y.detach())
    with pytest.raises(Exception, match="changed in place"):
        loss.backward()


def test_mistakes_are_named():
    def function(table, ids):
        return F.embedding(ids, table)

    def overwrite(x):
        x[0] = 1
        return x

    compiled, table = to_static(function, [InputSpec([3, None])]), paddle.ones([3, 4])
    for call, message in [
        (compiled.report, "before the first call"),
        (lambda: compiled(paddle.ones([4, 5]), None), r"\[4, 5\], but .* says \[3, None\]"),
        (lambda: compiled(table, {1}), "a set, which is neither"),
        (lambda: compiled(table, paddle.to_tensor([3])), "pd_op.embedding.*out of range"),
        (lambda: to_static(function, deny=["matmull"]), "no operator 'matmull'"),
        (lambda: to_static(paddle.exp, [[None, 4]])(table), "and no InputSpec"),
        (lambda: to_static(paddle.scale, [ANY, ANY])(table, 2), "where the argument is 2"),
        (lambda: to_static(lambda x: types.SimpleNamespace(y=x))(table), "holds tensors"),
        (lambda: to_static(lambda x: x.scale_(2))(table), "cannot trace this change in place"),
        (lambda: to_static(overwrite)(*tensors_of([rows(2)])), "loses its gradient"),
        (lambda: to_static(function, deny="mean"), "deny: expected a list"),
        (lambda: to_static(function, ROWS), "input_spec: expected a list"),
        (lambda: to_static(3), "expected a layer or a function"),
    ]:
        with pytest.raises(braze.Error, match=message):
            call()
