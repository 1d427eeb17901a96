"""Running extremes and running log-sums, for which the library has no primitive scan."""

import operator
from collections.abc import Callable

from braze._native import Value, while_loop
from braze._torch.ops.call import Call, always, at_least_1d, aten, lowers


def _running_extreme(
    call: Call, x: Value, dim: int, is_as_good: Callable[[Value, Value], Value]
) -> tuple[Value, Value]:
    """Each step doubles the span that an element has seen. The last NaN, or the last tie, wins."""
    x = at_least_1d(x)
    dim %= x.rank
    length = call.builder.size(x.shape[dim])

    def doubled(state: list[Value]) -> list[Value]:
        values, places, span = state
        back = (call.builder.iota(x.shape[dim]) - span).maximum(0)
        earlier = values.take(back, dim)
        stays = values.is_nan() | is_as_good(values, earlier)
        return [stays.where(values, earlier), stays.where(places, places.take(back, dim)), span * 2]

    start = [x, x.positions(dim).broadcast_to(x.shape), call.builder.size(1)]
    values, places, _ = while_loop(lambda state: state[2] < length, doubled, start)
    return values, places


@lowers(aten.cummax.default, slower=always)
def running_maximum(call: Call, x: Value, dim: int) -> tuple[Value, Value]:
    return _running_extreme(call, x, dim, operator.ge)


@lowers(aten.cummin.default, slower=always)
def running_minimum(call: Call, x: Value, dim: int) -> tuple[Value, Value]:
    return _running_extreme(call, x, dim, operator.le)


@lowers(aten.logcumsumexp.default)
def running_log_sum_exp(call: Call, x: Value, dim: int) -> Value:
    return at_least_1d(x).running_log_sum_exp(dim)
