"""PyTorch's branches, loops and nested regions become part of a region, and match eager."""

import logging

import pytest
import torch
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.switch import switch
from torch.testing import assert_close


def compiled(function, dynamic=False, strict=True):
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options={"strict": strict}
    )


def looped(test, body, state):
    while test(*state):
        state = body(*state)
    return state


def scanned(body, carried, xs):
    rows = []
    for x in xs:
        carried, row = body(carried, x)
        rows.append(row)
    return carried, torch.stack(rows)


class Plain:
    """The operators' meanings, in Python's own control flow."""

    cond = staticmethod(lambda test, yes, no, operands: (yes if test else no)(*operands))
    switch = staticmethod(lambda i, branches, operands: branches[i.clamp(0, 2)](*operands))
    while_loop = staticmethod(looped)
    scan = staticmethod(scanned)
    map = staticmethod(lambda body, xs: torch.stack([body(x) for x in xs]))
    region = staticmethod(lambda function: function)

    @staticmethod
    def associative_scan(combine, xs, dim):
        rest = scanned(lambda a, b: (combine(a, b),) * 2, xs[0], xs[1:])[1]
        return torch.cat([xs[:1], rest])


class Traced:
    cond = staticmethod(torch.cond)
    switch = staticmethod(switch)
    while_loop = staticmethod(while_loop)
    scan = staticmethod(scan)
    map = staticmethod(map_rows)
    region = staticmethod(torch.compiler.nested_compile_region)
    associative_scan = staticmethod(associative_scan)


def branch_on_data(flow, x):
    return flow.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.exp() - x, (x,)) + 1


def switch_on_data(flow, x):
    branches = [lambda x: x.sin(), lambda x: x * 2, lambda x: x.cos()]
    return flow.switch(x[0, 0].sign().long() + (x[0, 0].abs() > 20) * 5, branches, (x,))


def branch_on_size(flow, x):
    return flow.cond(x.shape[0] > 4, lambda x: x.sum(0), lambda x: x.amax(0), (x,))


def loop_on_data(flow, x):
    return flow.while_loop(lambda x: x.abs().sum() < 100, lambda x: (x * 2 + x.sin(),), (x,))[0]


def loop_on_an_integer(flow, x):
    return flow.while_loop(
        lambda i, y: i < x.shape[0], lambda i, y: (i + 2, y * x + i), (-3, x + 1)
    )[1]


def loop_that_reads_an_index(flow, x):
    def body(i, total):
        row = i.item()
        torch._check(row >= 0)
        torch._check(row < x.shape[0])
        return i + 1, total / 2 + x[row]

    return flow.while_loop(lambda i, _: i < x.shape[0], body, (torch.tensor(0), x[0] * 0))[1]


def recurrence(flow, x):
    last, rows = flow.scan(lambda h, row: ((h * row + 1).tanh(), h + row), x[0] * 2, x)
    return rows * last


def running_product(flow, x):
    return flow.associative_scan(lambda a, b: a * b, x, 0)


def row_by_row(flow, x):
    bias = x.mean(0)
    return flow.map(lambda row: row.softmax(0) * row.shape[0] + bias, x)


def all_nested(flow, x):
    def step(h, row):
        h = flow.cond(
            row.sum() > 0, lambda h: loop_on_data(flow, h + row) / 99, lambda h: h - row, (h,)
        )
        return h, h.cos()

    return flow.scan(step, x[0] + 1, x)[1]


def branch_that_changes_a_size(flow, x):
    return flow.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x[1:] * 2, (x,)) + 1


def loop_that_gives_its_count(flow, x):
    steps, y = flow.while_loop(
        lambda i, y: y.abs().sum() < 100, lambda i, y: (i + 1, y * 2), (0, x)
    )
    return y + steps


def branch_in_a_scan(flow, x):
    return flow.scan(lambda h, row: (branch_on_data(flow, h * row).tanh(), h * 2), x[0] + 1, x)[1]


def loop_in_a_map(flow, x):
    def shrink(row):
        return flow.while_loop(lambda y: y.sum() > -1, lambda y: (y.tanh() - 0.3,), (row.abs(),))[0]

    return flow.map(shrink, x)


def repeated_region(flow):
    block = flow.region(lambda x, w: (x * w).sin() + x.sum(0))
    return lambda x: block(block(x, x + 1), x * 2)


def samples(dynamic):
    x = torch.randn(5, 3)
    return [x, -x, x * 100, *([torch.randn(2, 9), torch.randn(7, 4)] if dynamic else [])]


@pytest.mark.parametrize(
    ("program", "dynamic"),
    [
        (branch_on_data, False),
        (switch_on_data, True),
        (loop_on_data, True),
        (loop_on_an_integer, True),
        (loop_that_reads_an_index, True),
        (recurrence, False),
        (running_product, True),
        (row_by_row, False),
        (all_nested, True),
    ],
)
def test_control_flow_is_one_region(program, dynamic, regions):
    fast = compiled(lambda x: program(Traced, x), dynamic)
    for x in samples(dynamic):
        assert_close(fast(x), program(Plain, x), rtol=1e-4, atol=1e-4)
    assert len(regions) == 1


def test_a_branch_on_sizes_is_compiled_once(regions):
    fast = compiled(lambda x: branch_on_size(Traced, x), dynamic=True)
    for x in samples(dynamic=True):
        assert_close(fast(x), branch_on_size(Plain, x))
    assert len(regions) == 1


@pytest.mark.parametrize("program", [branch_that_changes_a_size, loop_that_gives_its_count])
def test_pytorch_steers_compiled_bodies_when_data_decides_a_size(program, regions):
    fast = compiled(lambda x: program(Traced, x))
    for x in samples(dynamic=False):
        assert_close(fast(x), program(Plain, x))
    assert len(regions) >= 3


def with_gradient(function, x):
    x = x.clone().requires_grad_()
    result = function(x)
    weights = (torch.arange(result.numel()) % 7 - 2.0).view(result.shape)
    return result, torch.autograd.grad(result, x, weights)


@pytest.mark.parametrize(
    ("program", "dynamic"),
    [
        (recurrence, True),
        (running_product, False),
        (branch_in_a_scan, False),
        (loop_on_data, True),
        (loop_in_a_map, False),
    ],
)
def test_gradients_match(program, dynamic, regions):
    fast = compiled(lambda x: program(Traced, x), dynamic)
    for x in samples(dynamic)[:2]:
        expected = with_gradient(lambda x: program(Plain, x), x)
        assert_close(with_gradient(fast, x), expected, rtol=1e-4, atol=1e-4)


def test_nested_regions_are_inlined_in_both_passes(regions):
    fast, x = compiled(repeated_region(Traced), dynamic=True), torch.randn(5, 3).double()
    assert_close(with_gradient(fast, x), with_gradient(repeated_region(Plain), x))
    assert len(regions) == 2


def test_an_assertion_in_a_loop_is_checked(regions):
    def body(i, total):
        torch._check(i.item() < 3)
        return i + 1, total + i

    fast = compiled(lambda end, x: while_loop(lambda i, _: i < end, body, (end * 0, x))[1])
    assert fast(torch.tensor(3), torch.zeros(2)).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        fast(torch.tensor(4), torch.zeros(2))


def test_each_step_of_nested_loops_draws_new_numbers(regions):
    fast = compiled(lambda x: map_rows(lambda rows: map_rows(torch.rand_like, rows), x))
    x = torch.zeros(6, 7, 8, dtype=torch.float64)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    assert torch.cat([first, second]).unique().numel() == 2 * x.numel()
    assert abs(first.mean() - 0.5) < 0.06
    torch.manual_seed(1)
    assert fast(x).equal(first)


def test_a_body_is_compiled_around_what_braze_lacks(regions, caplog):
    def program(flow, x):
        def step(h, row):
            return torch.fft.fft((h * row).sin()).real.tanh() + 1, h + row

        return flow.scan(step, x[0] + 1, x)[1]

    x = torch.randn(5, 4)
    with caplog.at_level(logging.INFO, "braze.torch"):
        assert_close(compiled(lambda x: program(Traced, x), strict=False)(x), program(Plain, x))
    assert "it holds aten._fft_r2c.default" in caplog.text
    assert len(regions) >= 3
    with pytest.raises(Exception, match=r"scan.*it holds aten\._fft_r2c"):
        compiled(lambda x: program(Traced, x))(x)
