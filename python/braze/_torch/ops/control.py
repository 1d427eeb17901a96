"""Branches, loops and nested regions, whose subgraphs become the builder's own regions.

An integer that a branch gives, or a loop carries, travels as an int64 scalar.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch.fx import GraphModule

from braze import _native
from braze._native import Dim, DType, ScatterMode, Value
from braze._torch.metadata import UnsupportedError, dtype_of, example_of
from braze._torch.ops.call import Call, aten, lowers

_Values: TypeAlias = list[Value]
# Takes a step's number and the carried values. Gives the next ones, and a row for each stack.
_Advance: TypeAlias = Callable[[Value, _Values], tuple[_Values, _Values]]


def _operators(*names: str) -> list[Any]:
    """Those of these higher-order operators that this version of PyTorch has."""
    return [op for name in names if (op := getattr(torch.ops.higher_order, name, None))]


def _as_value(call: Call, x: Any) -> Value:
    if isinstance(x, Value):
        return x
    if isinstance(x, float):
        return call.value(x, DType.float64)
    return call.value(x, DType.bool if isinstance(x, bool) else DType.int64)


def _build(
    call: Call, subgraph: GraphModule, operands: Sequence[Any], step: Value | None = None
) -> _Values:
    """The subgraph's results, apart from any that are None."""
    return [_as_value(call, x) for x in call.inline(subgraph, operands, step) if x is not None]


def _with_gaps(call: Call, values: _Values) -> list[Value | None]:
    """Puts None back among `values`, wherever the node gives None."""
    left = iter(values)
    return [None if example is None else next(left) for example in example_of(call.node)]


def _truth(x: Value) -> Value:
    return x.reshape([]).cast(DType.bool)


@lowers(*_operators("invoke_subgraph"))
def nested_region(call: Call, subgraph: GraphModule, name: object, *operands: Any) -> Any:
    return _with_gaps(call, _build(call, subgraph, operands))


@lowers(*_operators("cond"))
def cond(
    call: Call, predicate: Any, if_true: GraphModule, if_false: GraphModule, operands: Sequence[Any]
) -> Any:
    results = _native.cond(
        _truth(_as_value(call, predicate)),
        lambda: _build(call, if_true, operands),
        lambda: _build(call, if_false, operands),
    )
    return _with_gaps(call, results)


@lowers(*_operators("switch"))
def switch(call: Call, index: Any, branches: Sequence[GraphModule], operands: Sequence[Any]) -> Any:
    chosen = _as_value(call, index).reshape([]).cast(DType.int64)

    def among(first: int, end: int) -> _Values:
        """An index out of range picks the nearest branch, as in PyTorch."""
        if end - first == 1:
            return _build(call, branches[first], operands)
        middle = (first + end) // 2
        return _native.cond(
            chosen < middle, lambda: among(first, middle), lambda: among(middle, end)
        )

    return _with_gaps(call, among(0, len(branches)))


def _repeat_while(
    call: Call,
    test: GraphModule,
    body: GraphModule,
    initial: Sequence[Any],
    others: Sequence[Any],
) -> tuple[Value, _Values]:
    """The number of steps that the loop takes, and the values that it ends with."""
    steps, *final = _native.while_loop(
        lambda state: _truth(_build(call, test, [*state[1:], *others], state[0])[0]),
        lambda state: [state[0] + 1, *_build(call, body, [*state[1:], *others], state[0])],
        [_as_value(call, x) for x in (0, *initial)],
    )
    return steps, final


@lowers(*_operators("while_loop"))
def while_loop(
    call: Call, test: GraphModule, body: GraphModule, initial: Sequence[Any], others: Sequence[Any]
) -> _Values:
    return _repeat_while(call, test, body, initial, others)[1]


def _with_row(stack: Value, step: Value, row: Value) -> Value:
    row = row.assuming_shape(stack.shape[1:])
    return stack.scatter([step, *range(row.rank)], row, ScatterMode.replace)


def _fill_rows(
    call: Call, first: int, end: Dim, initial: _Values, stacks: _Values, advance: _Advance
) -> tuple[_Values, _Values]:
    """Runs the steps from `first` up to `end`. Gives the last carried values, and the stacks."""
    count = len(initial)

    def take_step(state: _Values) -> _Values:
        step, carried, filling = state[0], state[1 : 1 + count], state[1 + count :]
        following, rows = advance(step, carried)
        return [
            step + 1,
            *(x.assuming_shape(old.shape) for x, old in zip(following, carried, strict=True)),
            *(_with_row(stack, step, row) for stack, row in zip(filling, rows, strict=True)),
        ]

    _, *final = _native.while_loop(
        lambda state: state[0] < call.builder.size(end),
        take_step,
        [_as_value(call, first), *initial, *stacks],
    )
    return final[:count], final[count:]


def _rows(sequences: Sequence[Value], step: Value) -> _Values:
    return [x.take(step, 0) for x in sequences]


@lowers(*_operators("while_loop_stack_output"))
def while_loop_with_history(
    call: Call, test: GraphModule, body: GraphModule, initial: Sequence[Any], others: Sequence[Any]
) -> _Values:
    """Stacks the values after each step, or else the first ones. A first run counts the steps."""
    if call.seed is not None or not all(isinstance(x, Value) for x in initial):
        raise UnsupportedError("it may draw random numbers, or carries a number")

    def advance(step: Value, carried: _Values) -> tuple[_Values, _Values]:
        following = _build(call, body, [*carried, *others])
        return following, following

    steps = _repeat_while(call, test, body, initial, others)[0].truncated_size()
    stacks = [x.broadcast_to([steps.max(1), *x.shape]) for x in initial]
    return _fill_rows(call, 0, steps, [*initial], stacks, advance)[1]


@lowers(aten.detach_copy.default)
def saved_for_backward(call: Call, x: Value) -> Value:
    """How the gradient of `scan` keeps a step's values."""
    return x


@lowers(*_operators("scan"))
def scan(
    call: Call,
    body: GraphModule,
    initial: Sequence[Value],
    sequences: Sequence[Value],
    others: Sequence[Any],
) -> Any:
    def advance(step: Value, carried: _Values) -> tuple[_Values, _Values]:
        results = _build(call, body, [*carried, *_rows(sequences, step), *others], step)
        return results[: len(carried)], results[len(carried) :]

    examples = [x for x in example_of(call.node)[len(initial) :] if x is not None]
    if not sequences or not all(map(torch.is_tensor, examples)):
        raise UnsupportedError("it scans no tensor, or stacks something that is not a tensor")
    stacks = [
        call.value(0, dtype_of(x.dtype)).broadcast_to(call.sizes.of_all(x.shape)) for x in examples
    ]
    final, stacks = _fill_rows(call, 0, sequences[0].shape[0], [*initial], stacks, advance)
    return _with_gaps(call, final + stacks)


@lowers(*_operators("map_impl"))
def map_rows(
    call: Call, body: GraphModule, sequences: Sequence[Value], others: Sequence[Any]
) -> Any:
    return scan(call, body, [], sequences, others)


@lowers(*_operators("associative_scan"))
def associative_scan(
    call: Call, combine: GraphModule, sequences: Sequence[Value], others: Sequence[Any]
) -> _Values:
    """Combines the rows in order, which is half the work of PyTorch's tree."""
    if any(x.dtype in (DType.float16, DType.bfloat16) for x in sequences):
        raise UnsupportedError("a chain of halves would round far more than PyTorch's tree does")

    def advance(step: Value, carried: _Values) -> tuple[_Values, _Values]:
        combined = _build(call, combine, [*carried, *_rows(sequences, step), *others], step)
        return combined, combined

    firsts = [x.at_position(0, 0) for x in sequences]
    return _fill_rows(call, 1, sequences[0].shape[0], firsts, [*sequences], advance)[1]
