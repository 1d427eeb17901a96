"""braze.paddle.to_static follows eager Paddle's shared memory, Python state and unused outputs."""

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


def rows(count=3):
    return np.arange(1, 4 * count + 1, dtype=np.float32).reshape(count, 4)


VIEWS = {
    "index": lambda y: y[0],
    "columns": lambda y: y[:, 1:3],
    "steps": lambda y: y[::2, ::-1],
    "view of a view": lambda y: y.T[1:][0],
    "reshape": lambda y: y.reshape([-1, 2]),
    "flatten of rows": lambda y: y[1:].flatten(),
    "squeeze": lambda y: y[None].squeeze(0),
    "diagonal": lambda y: y.diagonal(),
    "unbind": lambda y: y.unbind(1)[2],
    "detach": lambda y: y.detach(),
    "copy": lambda y: y.split(2, 1)[0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_and_its_base_see_each_others_writes(view):
    def function(x):
        part, other = view(x), x[1]
        part[1] = -7.0
        first = x + other
        x[1] = x[0] * 3
        return first, part + 0.5

    compiled = to_static(function, [ROWS], strict=True)
    for count in (3, 5):
        ours, theirs = (paddle.to_tensor(rows(count)) for _ in range(2))
        for got, wanted in zip([*compiled(ours), ours], [*function(theirs), theirs], strict=True):
            assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("deny", [[], ["set_value"], ["slice"], ["exp"]])
def test_writes_are_kept_across_what_stays_with_paddle(deny):
    def function(x):
        y = x * 2
        column = y[:, 1]
        total = (-y).exp()
        y[0][1] = 7.0
        y[2][[0, 1]] = 8.0
        paddle.assign(x[0], y[1])
        return y + total, column * 2

    with paddle.no_grad():
        assert_agree(to_static(function, [ROWS], deny=deny), function, [rows()])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
def test_a_view_of_any_dtype_may_be_written(dtype):
    def function(x):
        y = x.astype(dtype)
        y[1][2] = 1
        return y.astype("float32")

    assert to_static(function)(paddle.zeros([2, 3])).tolist() == [[0, 0, 0], [0, 0, 1]]


def test_a_buffer_is_written_through_a_view_and_reassigned():
    class Memory(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("log", paddle.zeros([2, 4]))
            self.register_buffer("last", paddle.ones([3, 4]))

        def forward(self, x):
            self.log[1][2] += x.sum()
            before, row = self.last, self.last[0]
            self.last = x + before
            return before * row + self.last, row

    layer, eager = Memory(), Memory()
    compiled, x = to_static(layer, strict=True), paddle.to_tensor(rows())
    for _ in range(2):
        for got, wanted in zip(compiled(x), eager(x), strict=True):
            assert_array_equal(got, wanted)
    assert_array_equal(layer.log, eager.log)
    assert_array_equal(layer.last, eager.last)
    assert compiled.report().compiles == 1


@pytest.mark.parametrize("deny", [[], ["exp"]])
def test_a_view_keeps_its_gradient_when_another_part_of_its_base_is_written(deny):
    def function(x):
        y = x * 2
        first = y[0]
        z = (-x).exp()
        y[1] = z[0]
        return (-y).exp() + first

    assert_agree(to_static(function, deny=deny), function, [rows() / 10])


def through_a_view(x):
    y = x * 2
    y[0][1] = 7.0
    return y


def through_a_doubtful_reshape(x):
    x.T.reshape([-1])[0] = 7.0
    return x + 1


def through_a_reshape(x):
    x.reshape([-1])[0] = 7.0
    return x + 1


def in_a_branch(x):
    y = x * 2
    if x.sum() > 0:
        y[0][1] = 7.0
    return y + 1


def through_a_choice(x):
    y = x * 2
    row = y[0] if x.sum() > 0 else y[1]
    row[1] = 7.0
    return y + 1


def into_the_first(a, b):
    a[0] = 7.0
    return b + 1


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (through_a_view, lambda _: tensors_of([rows()]), "autograd does not follow a write"),
        (through_a_doubtful_reshape, lambda x: [x], "reshapes a tensor that is not contiguous"),
        (through_a_reshape, lambda x: [x.T], "argument 0 must be contiguous"),
        (in_a_branch, lambda x: [x], "it is in a branch or a loop"),
        (through_a_choice, lambda x: [x], "chooses a tensor"),
        (into_the_first, lambda x: [x, x[0]], "cannot share memory with argument 1"),
    ],
)
def test_a_write_that_cannot_be_kept_is_refused(function, arguments, message):
    with pytest.raises(braze.Error, match=message):
        to_static(function)(*arguments(paddle.to_tensor(rows())))


@pytest.mark.parametrize("deny", [[], ["set_value", "scale"]])
def test_arguments_may_be_separate_parts_of_one_tensor(deny):
    x = paddle.to_tensor(rows())
    assert to_static(into_the_first, deny=deny)(x[:, 0], x[:, 1]).tolist() == [3, 7, 11]
    assert x[:, 0].tolist() == [7, 5, 9]


def test_a_change_to_a_layer_is_seen():
    class Head(nn.Layer):
        shift = 0

        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(4, 4))
            self.scales, self.calls, self.unread = [2.0], 0, 0

        def forward(self, x):
            self.calls += 1
            return self.layers(x) * self.scales[0] + self.shift

    layer, x = Head(), paddle.to_tensor(rows())
    compiled = to_static(layer)
    changes = [
        lambda: None,
        lambda: setattr(layer, "shift", 3),
        lambda: layer.scales.insert(0, 5.0),
        lambda: setattr(layer.layers[0], "weight", paddle.create_parameter([4, 4], "float32")),
        lambda: layer.layers.append(nn.Tanh()),
        lambda: layer.layers[0].register_forward_post_hook(lambda *args: -args[-1]),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(2):
            layer.unread += 1
            assert_allclose(compiled(x).numpy(), layer(x).numpy(), 1e-5, 1e-5)
        assert compiled.report().compiles == count


def test_a_change_to_a_variable_that_the_function_names_is_seen():
    def scaled(x):
        return x * scale

    compiled = to_static(lambda x: scaled(x) + 1)
    for scale in (2.0, 3.0, float("2")):
        assert compiled(paddle.ones([])).item() == scale + 1
    assert compiled.report().compiles == 2


@pytest.mark.parametrize("deny", [[], ["tanh"]])
def test_an_unused_output_has_no_part_in_a_gradient(deny):
    def function(x, other):
        distance = (x - 1).abs().sqrt() * other
        return (x * 0.1).tanh() * 2, distance * 2

    gradients = []
    for run in (to_static(function, deny=deny), function):
        x, other = tensors_of([rows(), rows()])
        run(x, other)[0].sum().backward()
        gradients.append(x.grad.numpy())
        assert other.grad is None
    assert_allclose(*gradients, 1e-5)


def test_a_size_of_zero_in_a_tensor_copies_the_inputs():
    def function(x, shape):
        return (x * 2).reshape(shape)

    compiled = to_static(function, [ROWS, InputSpec([2], "int64")])
    for shape in ([2, 6], [0, 4], [0, -1]):
        assert_agree(compiled, function, [rows(), np.array(shape)])


def test_a_negative_index_is_reported_as_it_was_given():
    with pytest.raises(braze.Error, match="index -1 is out of range for an axis of size 3"):
        to_static(F.embedding)(paddle.to_tensor([0, -1]), paddle.ones([3, 4]))


def test_exactly_rounded_operators_give_eagers_bits():
    def function(a, b, c):
        return [
            *(a * b + c, a / b, a / 3.3, 3.3 / a, a - 0.1, a.reciprocal()),
            *(paddle.scale(a, 0.3, 0.7), paddle.scale(a, 0.3, 0.7, bias_after_scale=False)),
            *(paddle.lerp(a, b, c), a // b, (a * 1e6) // 0.1, a % b, paddle.copysign(b, c)),
        ]

    arrays = np.random.default_rng(0).normal(size=(3, 1003)).astype(np.float32)
    arrays[2, :2] = np.nan, -np.nan
    tensors = [paddle.to_tensor(x) for x in arrays]
    pairs = zip(to_static(function, strict=True)(*tensors), function(*tensors), strict=True)
    for i, (got, wanted) in enumerate(pairs):
        assert_array_equal(got, wanted, f"result {i}")


@pytest.mark.parametrize(("dtype", "number"), [("float64", 0.1), ("int64", 2**24 + 1)])
def test_a_number_is_not_rounded_to_float32(dtype, number):
    def function(x):
        return [
            *(x * number, x + number, number - x, paddle.scale(x, 3, number, False)),
            *((x * number).clip(-number, number), paddle.full_like(x, number)),
            F.pad(x, [1, 1], value=number),
        ]

    x = paddle.arange(-3, 4, dtype=dtype)
    for got, wanted in zip(to_static(function, strict=True)(x), function(x), strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_logarithms_of_powers_are_whole():
    x = paddle.to_tensor([2.0**n for n in range(-30, 30)])
    assert to_static(paddle.log2)(x).tolist() == list(range(-30, 30))


def test_precision_reaches_the_compiler():
    x = paddle.to_tensor(rows(50))
    exact, fast = (to_static(lambda x: x / 3, precision=p) for p in ("exact", "fast"))
    assert_array_equal(exact(x), rows(50) / 3)
    assert_array_equal(fast(x), rows(50) * np.float32(1 / 3))
    with pytest.raises(braze.Error, match="precision: expected 'exact', 'fast' or 'bfloat16'"):
        to_static(paddle.exp, precision="best")
