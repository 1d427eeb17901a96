#include "frontend/ops/selection.h"

#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/sorting.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

using Values = std::vector<Value>;

Value flattened(const Value& x) { return reshape(x, {product(x.shape())}); }

/// For each element of the bool vector `marks`, the number of marked ones up to it, less 1.
Value ranks_of(const Value& marks) { return cumulative_sum(cast(marks, DType::I64), 0) - 1; }

/// The coordinates in `shape` of the row-major `places`, one vector for each axis.
Values coordinates_of(Value places, const Shape& shape) {
  Values coordinates;
  for (size_t axis = shape.size(); axis-- > 1;) {
    const Value size = size_scalar(places, max(shape[axis], 1));
    coordinates.insert(coordinates.begin(), places % size);
    places = places / size;
  }
  coordinates.insert(coordinates.begin(), places);
  return coordinates;
}

/// `order`, sorted stably by what `keys` has at each of its positions.
Value sorted_by(const Value& order, const Value& keys, bool descending) {
  return take(order, first_in_order(take(keys, order, 0), 0, order.dim(0), descending).indices, 0);
}

/// Marks each of `rows` that differs from the one before it, and the first.
Value run_starts(const Value& rows) {
  const Value position = Builder::of(rows).iota(rows.dim(0));
  const Value differs = not_equal(rows, take(rows, maximum(position - 1, 0), 0));
  return equal(position, 0) | flattened(reduce_max(differs, axis_range(1, rows.rank())));
}

/// The positions of the matrix's rows, in lexicographic order. Equal rows keep their order.
Value row_order(const Value& rows) {
  Builder& builder = Builder::of(rows);
  const Value unsorted = builder.iota(rows.dim(0));
  if (rows.dim(1) == 1) return sorted_by(unsorted, flattened(rows), false);
  const auto by_column = [](const Values& order, const Values& column) {
    return Iteration{{sorted_by(order[0], column[0], false)}};
  };
  const Value columns = reversed(swap_axes(rows, 0, 1), 0);
  return loop_over(builder, rows.dim(1), {unsorted}, {columns}, by_column)[0];
}

/// Whether the boxes `a` and `b`, each `[count, 4]`, overlap by more than `most`.
Value overlaps(const Value& a, const Value& b, const Value& most) {
  struct Span {
    Value low, high;
  };
  const auto span = [](const Value& box, int axis) {
    const Value p = at_position(box, 1, axis), q = at_position(box, 1, axis + 2);
    return Span{minimum(p, q), maximum(p, q)};
  };
  const auto area = [&](const Value& box) {
    return (span(box, 0).high - span(box, 0).low) * (span(box, 1).high - span(box, 1).low);
  };
  const auto shared = [&](int axis) {
    return maximum(minimum(span(a, axis).high, span(b, axis).high) -
                       maximum(span(a, axis).low, span(b, axis).low),
                   0);
  };
  // Whether a ratio exceeds the limit may turn on its last bit.
  return Builder::of(a).as_written([&] {
    const Value both = shared(0) * shared(1);
    return greater(both, 0) & greater(both / (area(a) + area(b) - both), most);
  });
}

}  // namespace

Value nonzero_places(const Value& x) {
  const Value marks = flattened(cast(x, DType::Bool));
  const Index count = size_from(reduce_sum(cast(marks, DType::I64), {0}));
  // The unmarked elements all go to one more place at the end.
  const Value places = Builder::of(x).iota(marks.dim(0));
  const Value targets = where(marks, ranks_of(marks), size_scalar(x, count));
  return slice(scatter(filled(places, {count + 1}, 0), {targets}, places), 0, 0, count);
}

Value nonzero(const Value& x) { return stack(coordinates_of(nonzero_places(x), x.shape()), 0); }

Distinct distinct_slabs(const Value& x, int axis, bool sorts) {
  const Value slabs = move_axis(x, axis, 0);
  const Value rows = merge_axes(slabs, 1, slabs.rank());
  const Value order = row_order(rows);
  const Value is_first = run_starts(take(rows, order, 0));
  const Value starts = nonzero_places(is_first);
  const Index count = starts.dim(0);
  const Value ends = slice(pad(starts, 0, 0, 1, size_scalar(x, order.dim(0))), 0, 1, count);
  Value firsts = take(order, starts, 0);
  Value counts = ends - starts;
  Value inverse = scatter(order, {order}, ranks_of(is_first));
  if (!sorts) {
    const Picked earliest = first_in_order(firsts, 0, count, false);
    const Value numbers = Builder::of(x).iota(count);
    firsts = earliest.values;
    counts = take(counts, earliest.indices, 0);
    inverse = take(scatter(numbers, {earliest.indices}, numbers), inverse, 0);
  }
  return {take(x, firsts, axis), firsts, inverse, counts};
}

// Every class of every image is one group, and all groups advance together. Each step selects the
// best candidate that is left in each group, and keeps only those that it does not suppress.
Value suppress_overlaps(const Value& corners, const Value& scores, const Suppression& rule) {
  Builder& builder = Builder::of(scores);
  if (corners.rank() != 3 || scores.rank() != 3)
    refuse("boxes and scores need 3 axes, not {} and {}", type_of(corners), type_of(scores));
  const Value boxes = assuming_shape(widen(corners), {scores.dim(0), scores.dim(2), 4});
  const Value all = flattened(scores);
  Value order =
      rule.least_score ? nonzero_places(greater(all, *rule.least_score)) : builder.iota(all.dim(0));
  order = sorted_by(order, all, true);
  const Value box_count = size_scalar(scores, max(scores.dim(2), 1));
  order = take(order, first_in_order(order / box_count, 0, order.dim(0), false).indices, 0);
  const Values at = coordinates_of(order, scores.shape());
  const Value groups = order / box_count;
  const Value candidates =
      gather(boxes, {unsqueeze(at[0], {1}), unsqueeze(at[2], {1}), 1}, {order.dim(0), 4});

  const auto select_best = [&](const Index&, const Values& state) {
    const Value& left = state[0];
    const Value is_best = run_starts(take(groups, left, 0));
    const Value best = take(left, nonzero_places(is_best), 0);
    const Value rival = take(best, ranks_of(is_best), 0);
    const Value is_dropped = is_best | overlaps(take(candidates, left, 0),
                                                take(candidates, rival, 0), rule.most_overlap);
    const Value rest = take(left, nonzero_places(~is_dropped), 0);
    return Iteration{
        {rest, scatter(state[1], {best}, filled(state[1], best.shape(), 1))}, {}, rest.dim(0)};
  };
  const Values start = {builder.iota(order.dim(0)),
                        broadcast_to(builder.integer_scalar(DType::Bool, 0), order.shape())};
  const Value is_selected = loop(builder, {rule.most, min(order.dim(0), 1)}, start, select_best)[1];
  return stack(coordinates_of(take(order, nonzero_places(is_selected), 0), scores.shape()), 1);
}

}  // namespace braze
