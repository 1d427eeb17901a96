// Resize, Upsample and GridSample.

#include <algorithm>
#include <cmath>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/resampling.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

void check_count(std::string_view what, size_t given, size_t wanted) {
  if (given != wanted) refuse("{} must hold {} numbers, not {}", what, wanted, given);
}

/// Element `position` of the float vector `id`, if it comes from a constant. Exporters join
/// constant scales for the batch and the channels to computed ones for the image.
std::optional<double> known_scale(const Graph& graph, NodeId id, int64_t position) {
  while (graph[id].op == Op::Concat && graph[id].shape.size() == 1) {
    for (const NodeId part : graph[id].operands) {
      const auto length = graph[id = part].shape[0].constant();
      if (!length) return std::nullopt;
      if (position < *length) break;
      position -= *length;
    }
  }
  return graph[id].op == Op::Constant ? std::optional(graph[id].tensor.real(position))
                                      : std::nullopt;
}

std::vector<Stretch> by_scales(const Value& x, const std::vector<int>& axes, const Value& scales) {
  if (!is_float(scales.dtype()) || scales.rank() != 1 || !scales.dim(0).constant())
    refuse("scales must be a list of floats, not {}", type_of(scales));
  check_count("scales", Polynomial::offset(scales.dim(0)), axes.size());
  const Builder& builder = Builder::of(x);
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const auto known = known_scale(builder.graph(), builder.id(scales), i);
    stretches.push_back(known ? by_scale(x, axes[i], *known)
                              : by_computed_scale(x, axes[i], at_position(scales, 0, i)));
  }
  return stretches;
}

/// Gives all of `stretches` the least or the greatest of their scales.
void keep_aspect_ratio(const Value& x, std::vector<Stretch>& stretches, bool takes_least) {
  Value scale = stretches[0].numerator / stretches[0].denominator;
  for (const Stretch& along : stretches)
    scale = (takes_least ? minimum : maximum)(scale, along.numerator / along.denominator);
  for (Stretch& along : stretches) {
    const Index count = truncated_size(scale * along.denominator + 0.5);
    along = {along.axis, count, scale, real_size(x, 1), std::nullopt};
  }
}

std::vector<Stretch> by_sizes(const Value& x, const std::vector<int>& axes, const Shape& sizes,
                              std::string_view policy) {
  check_count("sizes", sizes.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Index length = x.dim(axes[i]);
    const auto to = sizes[i].constant();
    const auto from = length.constant();
    std::optional<double> scale;
    if (to && from > 0) scale = static_cast<double>(*to) / static_cast<double>(from.value_or(1));
    if (sizes[i] == length) scale = 1;
    stretches.push_back({axes[i], sizes[i], real_size(x, sizes[i]), real_size(x, length), scale});
  }
  if (policy == "stretch" || axes.empty()) return stretches;
  if (std::ranges::any_of(stretches, [](const Stretch& along) { return !along.scale; })) {
    keep_aspect_ratio(x, stretches, policy == "not_larger");
    return stretches;
  }

  const auto [least, most] = std::ranges::minmax_element(stretches, {}, &Stretch::scale);
  const auto chosen = policy == "not_larger" ? least : most;
  const Index to = chosen->count;
  const Index from = max(x.dim(chosen->axis), 1);
  for (Stretch& along : stretches) {
    const Index rounded = (x.dim(along.axis) * to * 2 + from) / (from * 2);
    along = {along.axis, rounded, chosen->numerator, chosen->denominator, chosen->scale};
  }
  return stretches;
}

/// `count` points, evenly spread between the fractions `start` and `end` of an axis.
Coordinates cropped(const Value& x, const Stretch& along, const Value& start, const Value& end) {
  const Value position = cast(Builder::of(x).iota(along.count), DType::F64);
  const Value last = real_size(x, x.dim(along.axis) - 1);
  const Value steps = real_size(x, along.count - 1);
  const Value spread = position * (end - start) * last / steps + start * last;
  return where(greater(steps, 0), spread, (start + end) * 0.5 * last);
}

/// Upsample, and Resize before opset 11.
Value upsample(Call& call) {
  if (call.opset() < 7) refuse("its form before operator set 7 is not supported");
  const auto* listed = call.opset() < 9 ? call.find<std::vector<float>>("scales") : nullptr;
  const Value scales =
      listed != nullptr ? call.builder().constant(vector_of(DType::F32, *listed)) : call.input(1);
  const bool is_nearest = call.choice("mode", {"nearest", "linear"}) == "nearest";
  return rounded_once(call.input(0), [&](Value x) {
    std::vector<Stretch> stretches = by_scales(x, axis_range(0, x.rank()), scales);
    if (!is_nearest) return resized(x, stretches, {"asymmetric", ""});
    for (const Stretch& along : stretches) {
      if (along.scale) {
        x = resized(x, {along}, {"asymmetric", along.scale < 1 ? "ceil" : "floor"});
        continue;
      }
      const Coordinates at = coordinates(x, along, "asymmetric");
      x = sampled(x, along.axis, where(less(along.numerator, 1), ceil(at), floor(at)));
    }
    return x;
  });
}

std::vector<Stretch> stretches_of(Call& call, const Value& x) {
  const auto axes =
      normalize_axes(call.axis_list("axes").value_or(axis_range(0, x.rank())), x.rank());
  const auto policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  // Opset 11 writes an input that is left out as an empty tensor.
  const auto is_given = [&](int position) {
    const auto input = call.optional_input(position);
    return input && product(input->shape()) != 0;
  };
  if (is_given(2) == is_given(3)) refuse("it needs either scales or sizes");
  return is_given(2) ? by_scales(x, axes, call.input(2)) : by_sizes(x, axes, call.sizes(3), policy);
}

Value resize(Call& call) {
  if (call.opset() < 11) return upsample(call);
  const auto mode = call.choice("mode", {"nearest", "linear", "cubic"});
  const auto transform =
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const auto rounding =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const Filter filter = {mode == "cubic", call.real("cubic_coeff_a", -0.75), call.flag("antialias"),
                         call.flag("exclude_outside")};
  const double extrapolation = call.real("extrapolation_value", 0);
  const bool crops = transform == "tf_crop_and_resize";
  call.optional_input(1);  // The region matters only to a crop.

  Value x = widen(call.input(0));
  const std::vector<Stretch> stretches = stretches_of(call, x);
  if (!crops)
    return cast(resized(x, stretches, {transform, mode == "nearest" ? rounding : "", filter}),
                call.input(0).dtype());

  Value outside = call.builder().integer_scalar(DType::Bool, 0);
  for (int64_t i = 0; const Stretch& along : stretches) {
    const Value region = reshape(cast(call.input(1), DType::F64), {2, std::ssize(stretches)});
    const std::vector<Value> ends = split(reshape(slice(region, 1, i++, 1), {2}), 0, {1, 1});
    const Coordinates at = cropped(x, along, ends[0], ends[1]);
    const Value beyond = less(at, 0) | greater(at, real_size(x, x.dim(along.axis) - 1));
    outside = outside | append_axes(beyond, x.rank() - along.axis - 1);
    x = mode == "nearest" ? sampled(x, along.axis, nearest(at, rounding))
                          : interpolated(x, along, at, filter);
  }
  x = where(outside, call.builder().real_scalar(x.dtype(), extrapolation), x);
  return cast(x, call.input(0).dtype());
}

Value grid_sample(Call& call) {
  const auto mode = call.opset() < 20 ? call.choice("mode", {"bilinear", "nearest", "bicubic"})
                                      : call.choice("mode", {"linear", "nearest", "cubic"});
  const auto padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Value x = call.input(0);
  return sampled_on_grid(x, call.input(1), {mode, padding, call.flag("align_corners")});
}

constexpr Operator kOperators[] = {
    {"GridSample", grid_sample},
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace braze::onnx
