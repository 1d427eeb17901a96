// Reading and writing by slices and by indices.

#include <algorithm>

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

struct Range {
  int axis;
  Index start;
  Index stop;
  int64_t step;
};

/// The attribute "axes", with starts, stops and perhaps steps in the operands from `first` on.
std::vector<Range> ranges_of(Call& call, const Value& x, int first, bool has_steps) {
  const std::vector<int> axes = axes_of(x, call.integers("axes"));
  const std::vector<Index> starts = saturated_sizes_of(call.size_list(first));
  const std::vector<Index> stops = saturated_sizes_of(call.size_list(first + 1));
  const auto steps = has_steps ? call.numbers(first + 2) : std::vector<int64_t>(axes.size(), 1);
  if (starts.size() != axes.size() || stops.size() != axes.size() || steps.size() != axes.size())
    refuse("it needs a start, a stop and a step for each of {} axes", axes.size());
  std::vector<Range> ranges;
  ranges.reserve(axes.size());
  for (size_t i = 0; i < axes.size(); ++i)
    ranges.push_back({axes[i], starts[i], stops[i], steps[i]});
  return ranges;
}

/// `x` sliced by `range` along `axis`. A `removed` axis takes the start as an index, with no stop.
Value part_of(const Value& x, int axis, const Range& range, const std::vector<int>& removed) {
  if (std::ranges::count(removed, range.axis) != 0)
    return take(x, Builder::of(x).sizes({range.start}, {1}), axis);
  return paddle_slice(x, axis, range.start, range.stop, range.step);
}

Value slice_and_remove(Call& call) {
  Value x = call.input(0);
  call.ignore("infer_flags");
  const std::vector<int> removed = axes_of(x, call.integers("decrease_axis"));
  if (removed.size() == 1 && axes_of(x, call.integers("axes")) == removed) {
    // A single index does not affect the result's shape, so it may come from tensor data.
    call.ignore_input(2);
    const Value index = call.is_list(1) ? call.list(1)[0] : call.input(1);
    return take(x, reshape(index, {}), removed[0]);
  }
  for (const Range& range : ranges_of(call, x, 1, false))
    x = part_of(x, range.axis, range, removed);
  return squeeze(x, removed);
}

Value strided_slice(Call& call) {
  Value x = call.input(0);
  for (const Range& range : ranges_of(call, x, 1, true)) x = part_of(x, range.axis, range, {});
  return x;
}

/// A size of -1 reaches to the end.
Value crop(Call& call) {
  Value x = call.input(0);
  const Value given = call.size_list(1);
  const Shape offsets = call.sizes(2);
  if (given.dim(0) != x.rank() || std::ssize(offsets) != x.rank())
    refuse("it needs a size and an offset for each of {} axes", x.rank());
  const Shape sizes =
      sizes_unless_unset(given, call.builder().sizes(x.shape(), given.shape()) - call.size_list(2));
  for (int axis = 0; axis < x.rank(); ++axis)
    x = slice(x, axis, offsets[axis],
              sizes[axis] == -1 ? x.dim(axis) - offsets[axis] : sizes[axis]);
  return x;
}

/// Subscripts that read each axis of `x` at the result's own position.
std::vector<Subscript> in_place(const Value& x) {
  const std::vector<int> axes = axis_range(0, x.rank());
  return {axes.begin(), axes.end()};
}

/// As NumPy assigns: `value` may have more axes than `shape`, if they are leading ones.
Value assigned(const Value& value, const Shape& shape) {
  return broadcast_to(squeeze(value, axis_range(0, value.rank() - static_cast<int>(shape.size()))),
                      shape);
}

/// `x[ranges] = value`, where the ranges are in the operands from `first` on.
Value set_value(Call& call, const Value& value, int first) {
  const Value x = call.input(0);
  const std::vector<int> removed = axes_of(x, call.integers("decrease_axes"));
  std::vector<Subscript> subscripts = in_place(x);
  Shape shape = x.shape();
  for (const Range& range : ranges_of(call, x, first, true)) {
    const Value chosen = part_of(call.builder().iota(x.dim(range.axis)), 0, range, removed);
    subscripts[range.axis] = append_axes(chosen, x.rank() - range.axis - 1);
    shape[range.axis] = chosen.dim(0);
  }
  // The shape that `value` broadcasts to lacks the removed axes, and has the new ones.
  const std::vector<int64_t>& added = call.integers("none_axes");
  auto next = added.begin();
  Shape seen;
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (; next != added.end() && *next <= axis; ++next) seen.emplace_back(1);
    if (std::ranges::count(removed, axis) == 0) seen.push_back(shape[axis]);
  }
  seen.insert(seen.end(), added.end() - next, 1);
  return scatter(x, subscripts, reshape(assigned(value, seen), shape));
}

Value set_to_listed(Call& call) {
  return set_value(call, call.listed_values(call.input(0).dtype()), 1);
}

/// Paddle accepts indices of shape `[n, 1]` as a vector.
Value index_vector(const Value& indices) {
  return with_rank(indices, 0, 2).rank() == 2 ? squeeze(indices, {1}) : indices;
}

Value gather_along(Call& call) {
  const Value x = call.input(0);
  return take(x, index_vector(call.input(1)), normalize_axis(call.number(2), x.rank()));
}

Value index_select(Call& call) {
  const Value x = call.input(0);
  return take(x, index_vector(call.input(1)), call.axis("axis", x.rank()));
}

Value gather_rows(Call& call) {
  const Value x = call.input(0);
  const auto [subscripts, shape] = row_subscripts(x, call.input(1), 0);
  return gather(x, subscripts, shape);
}

Value take_along(Call& call) {
  const Value x = call.input(0);
  return take_along_axis(x, call.input(1), call.axis("axis", x.rank()));
}

Value index_sample(Call& call) {
  const Value x = with_rank(call.input(0), 2, 2);
  const Value indices = with_rank(call.input(1), 2, 2);
  if (!call.builder().facts().assume_equal(indices.dim(0), x.dim(0)))
    refuse("indices {} need a row for each of {}", to_string(indices.shape()),
           to_string(x.shape()));
  return take_along_axis(x, from_front_only(indices), 1);
}

Value embedding(Call& call) {
  const Value ids = call.input(0);
  const Value table = with_rank(call.input(1), 2, 2);
  call.ignore("sparse");  // It only picks the format of Paddle's own gradient.
  const int64_t padding = call.integer("padding_idx");
  Value rows = take(table, from_front_only(ids), 0);
  if (padding == -1) return rows;
  return where(append_axes(equal(cast(ids, DType::I64), padding), 1), 0, rows);
}

Value put_along(Call& call) {
  const Value x = call.input(0);
  const Value indices = with_rank(call.input(1), x.rank(), x.rank());
  const auto how = call.choice("reduce", {"assign", "add", "mul", "multiply", "amin", "amax"});
  const ScatterMode mode = how == "assign" ? ScatterMode::Replace
                           : how == "add"  ? ScatterMode::Add
                           : how == "amin" ? ScatterMode::Min
                           : how == "amax" ? ScatterMode::Max
                                           : ScatterMode::Multiply;
  const std::vector<Subscript> subscripts = along_axis(x, indices, call.axis("axis", x.rank()));
  Value updates = with_rank(call.input(2), x.rank(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) updates = slice(updates, axis, 0, indices.dim(axis));
  if (!call.flag("include_self") && mode != ScatterMode::Replace)
    refuse("include_self=False is not supported");
  return scatter(x, subscripts, updates, mode);
}

/// Combines `updates` into the slices of `x` at `indices` along `axis`.
Value scatter_slices(const Value& x, int axis, const Value& indices, const Value& updates,
                     ScatterMode mode) {
  Shape shape = x.shape();
  shape[axis] = product(indices.shape());
  std::vector<Subscript> subscripts = in_place(x);
  subscripts[axis] = append_axes(reshape(indices, {shape[axis]}), x.rank() - axis - 1);
  return scatter(x, subscripts, reshape(updates, shape), mode);
}

/// Without "overwrite", a row that is indexed becomes the sum of its updates.
Value scatter_rows(Call& call) {
  const Value x = with_rank(call.input(0), 1);
  const Value indices = index_vector(call.input(1));
  // There may be more updates than indices.
  const Value updates =
      indices.rank() == 0 ? call.input(2) : slice(call.input(2), 0, 0, indices.dim(0));
  if (call.flag("overwrite")) return scatter_slices(x, 0, indices, updates, ScatterMode::Replace);
  const Value zeros = filled(x, updates.shape(), 0);
  const Value cleared = scatter_slices(x, 0, indices, zeros, ScatterMode::Replace);
  return scatter_slices(cleared, 0, indices, updates, ScatterMode::Add);
}

Value index_add(Call& call) {
  const Value x = call.input(0);
  return scatter_slices(x, call.axis("axis", x.rank()), call.input(1), call.input(2),
                        ScatterMode::Add);
}

Value scatter_add_rows(Call& call) {
  const Value x = call.input(0);
  const auto [subscripts, shape] = row_subscripts(x, call.input(1), 0);
  return scatter(x, subscripts, reshape(call.input(2), shape), ScatterMode::Add);
}

Value index_put(Call& call) {
  const Value x = call.input(0);
  Values indices = call.list(1);
  const Value value = call.input(2);
  const bool adds = call.flag("accumulate");
  if (indices.size() == 1 && indices[0].dtype() == DType::Bool) {
    const int masked = with_rank(indices[0], 0, x.rank()).rank();
    const Shape shape = x.shape();
    // The selected elements all get the same value, since their count depends on tensor data.
    const Value each = assigned(value, {shape.begin() + masked, shape.end()});
    const Value mask = broadcast_to(append_axes(indices[0], x.rank() - masked), shape);
    return where(mask, adds ? x + each : each, x);
  }
  Shape common;
  for (const Value& index : indices)
    common = broadcast_shapes(call.builder(), common, index.shape());
  for (Value& index : indices) {
    if (!is_integer(index.dtype())) refuse("a mask cannot be used beside other indices");
    index = broadcast_to(cast(index, DType::I64), common);
  }
  const auto [subscripts, shape] = row_subscripts(x, stack(indices, -1), 0);
  return scatter(x, subscripts, assigned(value, shape),
                 adds ? ScatterMode::Add : ScatterMode::Replace);
}

constexpr Operator kOperators[] = {
    {"crop", crop},
    {"embedding", embedding},
    {"gather", gather_along},
    {"gather_nd", gather_rows},
    {"index_add", index_add},
    {"index_put", index_put},
    {"index_sample", index_sample},
    {"index_select", index_select},
    {"put_along_axis", put_along},
    {"scatter", scatter_rows},
    {"scatter_nd_add", scatter_add_rows},
    {"set_value", set_to_listed},
    {"set_value_with_tensor", [](Call& call) { return set_value(call, call.input(1), 2); }},
    {"slice", slice_and_remove},
    {"strided_slice", strided_slice},
    {"take_along_axis", take_along},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace braze::paddle
