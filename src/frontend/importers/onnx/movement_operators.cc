// Operators that rearrange or select elements, and change none.

#include <algorithm>

#include "braze/ops.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rearranging.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

template <typename T>
T required(std::optional<T> value, std::string_view name) {
  if (!value) refuse("'{}' is missing", name);
  return *std::move(value);
}

Value reshape_to_input(Call& call) {
  return reshape_to_tensor(call.input(0), required(call.moved_input("shape", 5, 1), "shape"),
                           call.flag("allowzero") ? std::nullopt : std::optional(ZeroRule()));
}

Value flatten(Call& call) {
  const Value x = call.input(0);
  const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(x.rank(), 1);
  const Shape shape = x.shape();
  const std::span sizes(shape);
  return reshape(x, {product(sizes.first(axis)), product(sizes.subspan(axis))});
}

Value squeeze_axes(Call& call) {
  const Value x = call.input(0);
  if (const auto axes = call.axes(13, 1)) return squeeze(x, *axes);
  return squeeze_ones(x, axis_range(0, x.rank()));
}

Value permute(Call& call) {
  const Value x = call.input(0);
  std::vector<int> reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, call.axis_list("perm").value_or(reversed));
}

Value expand(Call& call) {
  const Value x = call.input(0);
  return broadcast_to(x, broadcast_shapes(call.builder(), x.shape(), call.sizes(1)));
}

Value repeat(Call& call) {
  if (call.opset() < 6) refuse("its form before operator set 6 is not supported");
  return tile(call.input(0), call.sizes(1));
}

Value join(Call& call) {
  const std::vector<Value> parts = call.inputs();
  const auto fallback = call.opset() < 4 ? std::optional<int64_t>(1) : std::nullopt;
  return concat(parts, call.axis(parts.front().rank(), fallback));
}

std::vector<Value> split_into_outputs(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis(x.rank(), 0);
  const int count = call.output_count();
  if (count == 0 || call.integer("num_outputs", count) != count) {
    refuse("there must be one output for each piece");
  }
  if (const auto sizes = call.moved_input("split", 13, 1)) return split(x, axis, sizes_of(*sizes));
  // Since opset 18 the last piece may be shorter than the others.
  const Index size = x.dim(axis);
  Shape sizes(count, call.opset() >= 18 ? ceil_div(size, count) : exact_quotient(x, size, count));
  if (call.opset() >= 18) sizes.back() = size - sizes.front() * (count - 1);
  return split(x, axis, sizes);
}

/// `x[start:stop:step]` along `axis`, for a scalar `step` that only a run knows.
Value slice_by_gathering(const Value& x, int axis, const Index& start, const Index& stop,
                         const Value& step) {
  const Index size = x.dim(axis);
  const Value is_back = less(step, 0);
  const auto bound = [&](const Index& given, int64_t least_back) {
    const Index place = from_front(min(max(given, -size - 1), size), size);
    return where(is_back, size_scalar(x, min(max(place, least_back), size - 1)),
                 size_scalar(x, max(place, 0)));
  };
  const Value first = bound(start, 0);
  const Value stride = clamp(step, size_scalar(x, -size - 1), size_scalar(x, size + 1));
  const Value count = (bound(stop, -1) - first + stride - clamp(stride, -1, 1)) / stride;
  return take(x, first + Builder::of(x).iota(size_from(maximum(count, 0))) * stride, axis);
}

Value slice_axes(Call& call) {
  Value x = call.input(0);
  const Shape starts = saturated_sizes_of(required(call.moved_input("starts", 10, 1), "starts"));
  const Shape ends = saturated_sizes_of(required(call.moved_input("ends", 10, 2), "ends"));
  const size_t count = starts.size();
  const std::vector<int> axes =
      normalize_axes(call.axes(10, 3).value_or(axis_range(0, static_cast<int>(count))), x.rank());
  const auto given = call.optional_input(4);
  const auto steps = given ? known_sizes(*given) : std::vector<std::optional<Index>>(count, 1);
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    refuse("starts, ends, axes and steps must have one length");
  }
  for (size_t i = 0; i < count; ++i) {
    if (const auto step = steps[i] ? steps[i]->constant() : std::nullopt) {
      x = slice_between(x, axes[i], starts[i], ends[i], *step);
    } else {
      const Value all = cast(reshape(given.value(), {std::ssize(steps)}), DType::I64);
      x = slice_by_gathering(x, axes[i], starts[i], ends[i],
                             at_position(all, 0, static_cast<int64_t>(i)));
    }
  }
  return x;
}

Value pad_axes(Call& call) {
  if (call.opset() < 2) refuse("its form before operator set 2 is not supported");
  Value x = call.input(0);
  const Shape pads = sizes_of(required(call.moved_input("pads", 11, 1), "pads"), {});
  const std::vector<int> axes =
      normalize_axes(call.axes(18, 3).value_or(axis_range(0, x.rank())), x.rank());
  if (pads.size() != 2 * axes.size()) {
    refuse("{} axes need {} pads, not {}", axes.size(), 2 * axes.size(), to_string(pads));
  }
  const std::string_view mode = call.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Border border = mode == "edge"      ? Border::Edge
                        : mode == "reflect" ? Border::Reflect
                                            : Border::Wrap;
  const auto given_fill = call.optional_input(2);
  const Operand fill = given_fill ? Operand(*given_fill) : Operand(call.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Index& before = pads[i];
    const Index& after = pads[i + axes.size()];
    x = mode == "constant" ? pad(x, axes[i], before, after, fill)
                           : pad_with_own(x, axes[i], before, after, border);
  }
  return x;
}

template <Value (*Take)(const Value&, const Value&, int)>
Value gather_by(Call& call) {
  const Value x = call.input(0);
  return Take(x, call.input(1), call.axis(x.rank(), 0));
}

Value gather_nd(Call& call) {
  const Value x = call.input(0);
  const auto [subscripts, shape] = row_subscripts(x, call.input(1), call.integer("batch_dims", 0));
  return gather(x, subscripts, shape);
}

/// Scatters input 2, which must have `shape`, into input 0.
Value scatter_updates(Call& call, const std::vector<Subscript>& subscripts, const Shape& shape) {
  const Value updates = call.input(2);
  if (!std::ranges::equal(updates.shape(), shape, [&](auto& a, auto& b) {
        return call.builder().facts().assume_equal(a, b);
      })) {
    refuse("the indices call for updates of shape {}, not {}", to_string(shape),
           to_string(updates.shape()));
  }
  using enum ScatterMode;
  const std::string_view by =
      call.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (by == "mean") return scatter_mean(call.input(0), subscripts, updates);
  const ScatterMode mode = by == "none"  ? Replace
                           : by == "add" ? Add
                           : by == "mul" ? Multiply
                           : by == "min" ? Min
                                         : Max;
  return scatter(call.input(0), subscripts, updates, mode);
}

Value scatter_nd(Call& call) {
  const auto [subscripts, shape] = row_subscripts(call.input(0), call.input(1), 0);
  return scatter_updates(call, subscripts, shape);
}

Value scatter_elements(Call& call) {
  const int rank = call.input(0).rank();
  const Value indices = call.input(1);
  if (indices.rank() != rank)
    refuse("the indices must have {} axes, not {}", rank, to_string(indices.shape()));
  return scatter_updates(call, along_axis(call.input(0), indices, call.axis(rank, 0)),
                         indices.shape());
}

template <Value (*Move)(const Value&, const Index&, bool)>
Value pixel_blocks(Call& call) {
  const Value x = call.input(0);
  const Index side = call.integer("blocksize");
  return Move(x, side, call.choice("mode", {"DCR", "CRD"}) == "CRD");
}

Value center_crop_pad(Call& call) {
  Value x = call.input(0);
  const Shape sizes = call.sizes(1);
  const auto axes =
      normalize_axes(call.axis_list("axes").value_or(axis_range(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) refuse("{} sizes do not fit {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Index growth = sizes[i] - x.dim(axes[i]);
    const Index before = max(growth, 0) / 2 - max(-growth, 0) / 2;
    x = pad(x, axes[i], before, growth - before);
  }
  return x;
}

Value reverse_sequence(Call& call) {
  const Value x = call.input(0);
  const int time_axis = call.flag("time_axis") ? 1 : 0;
  if (call.flag("batch_axis", true) == (time_axis == 1)) refuse("batch_axis cannot be time_axis");
  const Value time = positions(x, time_axis);
  const Value lengths =
      append_axes(broadcast_to(call.input(1), {x.dim(1 - time_axis)}), x.rank() - 2 + time_axis);
  const Value source = where(less(time, lengths), lengths - 1 - time, time);
  return take_along_axis(x, broadcast_to(source, x.shape()), time_axis);
}

Value tensor_scatter(Call& call) {
  const Value cache = call.input(0);
  const Value update = call.input(1);
  const int axis = call.axis(cache.rank(), -2);
  Shape shape = cache.shape();
  shape[axis] = update.dim(axis);
  Value place = positions(update, axis);
  if (const auto starts = call.optional_input(2)) {
    place = place + append_axes(*starts, cache.rank() - 1);
  }
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    place = place % size_scalar(cache, cache.dim(axis));
  }
  return scatter(cache, along_axis(cache, place, axis), broadcast_to(update, shape));
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", join},
    {"DepthToSpace", pixel_blocks<depth_to_space>},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Gather", gather_by<take>},
    {"GatherElements", gather_by<take_along_axis>},
    {"GatherND", gather_nd},
    {"Pad", pad_axes},
    {"Reshape", reshape_to_input},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"Slice", slice_axes},
    {"SpaceToDepth", pixel_blocks<space_to_depth>},
    {"Split", split_into_outputs},
    {"Squeeze", squeeze_axes},
    {"TensorScatter", tensor_scatter},
    {"Tile", repeat},
    {"Transpose", permute},
    {"Unsqueeze",
     [](Call& call) { return unsqueeze(call.input(0), required(call.axes(13, 1), "axes")); }},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace braze::onnx
