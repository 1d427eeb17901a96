#include "frontend/ops/indexing.h"

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {

Value take(const Value& x, const Value& indices, int axis) {
  axis = normalize_axis(axis, x.rank());

  // A single index that follows from sizes needs no gather: a slice will do.
  const auto known = Builder::of(x).contents(indices);
  if (known && known->size() == 1 && is_integer(indices.dtype())) {
    const Index size = x.dim(axis);
    const Index start = from_front(known->front(), size);
    const std::string what =
        fmt::format("index {} to be within a size of {}", known->front(), size);
    if (!Builder::of(x).facts().assume(start, what) ||
        !Builder::of(x).facts().assume(size - 1 - start, what)) {
      refuse("index {} is out of range for a size of {}", known->front(), size);
    }
    return reshape_axes(slice(x, axis, start, 1), axis, axis + 1, indices.shape());
  }

  Shape shape;
  std::vector<Subscript> subscripts;
  for (int source = 0; source < x.rank(); ++source) {
    if (source == axis) {
      subscripts.emplace_back(append_axes(indices, x.rank() - axis - 1));
      for (const Index& size : indices.shape()) shape.push_back(size);
    } else {
      subscripts.emplace_back(static_cast<int>(shape.size()));
      shape.push_back(x.dim(source));
    }
  }
  return gather(x, subscripts, shape);
}

std::vector<Subscript> along_axis(const Value& x, const Value& indices, int axis) {
  const std::vector<int> axes = axis_range(0, x.rank());
  std::vector<Subscript> subscripts(axes.begin(), axes.end());
  subscripts[normalize_axis(axis, x.rank())] = indices;
  return subscripts;
}

std::pair<std::vector<Subscript>, Shape> advanced_subscripts(
    const Value& x, const std::vector<std::optional<Value>>& indices, int place) {
  const auto is_indexed = [&](int axis) { return axis < std::ssize(indices) && indices[axis]; };
  Shape shape, common;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_indexed(axis)) {
      common = broadcast_shapes(Builder::of(x), common, indices[axis]->shape());
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  const int trailing = static_cast<int>(shape.size()) - place;
  shape.insert(shape.begin() + place, common.begin(), common.end());

  std::vector<Subscript> subscripts;
  for (int axis = 0, kept = 0; axis < x.rank(); ++axis) {
    if (is_indexed(axis)) {
      subscripts.emplace_back(append_axes(*indices[axis], trailing));
    } else {
      subscripts.emplace_back(kept < place ? kept : kept + static_cast<int>(common.size()));
      ++kept;
    }
  }
  return {subscripts, shape};
}

Value take_along_axis(const Value& x, const Value& indices, int axis) {
  if (indices.rank() != x.rank()) {
    refuse("indices {} must have the rank of the data {}", to_string(indices.shape()),
           to_string(x.shape()));
  }
  return gather(x, along_axis(x, indices, axis), indices.shape());
}

Value from_front_only(const Value& indices) {
  if (!is_integer(indices.dtype()))
    refuse("indices must be integers, not {}", name_of(indices.dtype()));
  return cast(cast(indices, DType::I64), DType::U64);
}

std::pair<std::vector<Subscript>, Shape> row_subscripts(const Value& x, const Value& indices,
                                                        int64_t batch) {
  const int64_t depth = indices.dim(-1).constant().value_or(0);
  if (batch < 0 || batch >= indices.rank() || depth < 1 || depth > x.rank() - batch) {
    refuse("indices {} with {} batch axes cannot subscript {}", to_string(indices.shape()), batch,
           to_string(x.shape()));
  }
  const int first_kept = static_cast<int>(batch + depth);

  Shape shape = indices.shape();
  shape.pop_back();
  std::vector<Subscript> subscripts;
  subscripts.reserve(batch);
  for (int axis = 0; axis < batch; ++axis) subscripts.emplace_back(axis);
  for (const Value& column : split(indices, -1, Shape(depth, Dim(1)))) {
    subscripts.emplace_back(append_axes(squeeze(column, {-1}), x.rank() - first_kept));
  }
  for (int axis = first_kept; axis < x.rank(); ++axis) {
    subscripts.emplace_back(static_cast<int>(shape.size()));
    shape.push_back(x.dim(axis));
  }
  return {subscripts, shape};
}

Value scatter_mean(const Value& x, const std::vector<Subscript>& subscripts, const Value& updates) {
  if (x.dtype() == DType::Bool || x.dtype() != updates.dtype())
    refuse("cannot average {} into {}", type_of(updates), type_of(x));
  const auto sum_of = [&](const auto& term) {
    return scatter(term(x), subscripts, term(updates), ScatterMode::Add);
  };
  const Value counts = sum_of([](const Value& v) {
    return broadcast_to(Builder::of(v).integer_scalar(DType::I32, 1), v.shape());
  });
  if (is_float(x.dtype())) {
    const Value sums = sum_of(widen);
    return narrow(sums / cast(counts, sums.dtype()), x.dtype());
  }
  const Value divisor = cast(counts, DType::I64);
  if (size_of(x.dtype()) < 8) {
    const Value sums = sum_of([](const Value& v) { return cast(v, DType::I64); });
    return cast(floor_divide(sums, divisor), x.dtype());
  }
  // Long division, of the upper halves and then of the lower ones.
  const Value high = sum_of([](const Value& v) { return cast(v >> 32, DType::I64); });
  const Value low = sum_of([](const Value& v) { return cast(v & UINT32_MAX, DType::I64); });
  const Value rest = ((floor_mod(high, divisor) << 32) + low) / divisor;
  return cast((floor_divide(high, divisor) << 32) + rest, x.dtype());
}

}  // namespace braze
