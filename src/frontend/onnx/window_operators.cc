// Convolution and pooling. Both work on [batch, channels, *lengths].

#include <algorithm>

#include "frontend/composites_windows.h"
#include "frontend/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

constexpr int kFirstSpatialAxis = 2;

int spatial_rank(const Value& x) {
  if (x.rank() <= kFirstSpatialAxis) {
    refuse("input 0 must have a batch, channels and at least one more axis, not {}",
           to_string(x.shape()));
  }
  return x.rank() - kFirstSpatialAxis;
}

/// An attribute of `count` numbers, none below `least`, which is also their default.
std::vector<int64_t> per_axis(Call& call, std::string_view name, int count, int64_t least) {
  std::vector<int64_t> numbers(count, least);
  if (const auto* given = call.find<std::vector<int64_t>>(name)) numbers = *given;
  if (std::ssize(numbers) != count) {
    refuse("attribute '{}' must hold {} numbers, not {}", name, count, numbers.size());
  }
  if (const int64_t lowest = std::ranges::min(numbers); lowest < least) {
    refuse("attribute '{}' must hold numbers of at least {}, not {}", name, least, lowest);
  }
  return numbers;
}

std::optional<Shape> kernel_shape(Call& call, int rank) {
  if (call.find<std::vector<int64_t>>("kernel_shape") == nullptr) return std::nullopt;
  const std::vector<int64_t> sizes = per_axis(call, "kernel_shape", rank, 1);
  return Shape(sizes.begin(), sizes.end());
}

/// The elements from a window's first tap to its last.
Index span_of(const WindowAxis& along) { return (along.size - 1) * along.dilation + 1; }

/// How far the last window reaches beyond the end of `length` elements.
Index overhang(const WindowAxis& along, const Index& length) {
  return max((along.count - 1) * along.stride + span_of(along) - along.before - length, 0);
}

/// The window of `sizes` over `x`, with the padding that the node declares. Under `ceil_mode` the
/// last window may reach beyond that, but it starts before the end of `x`.
Window declared_window(Call& call, const Value& x, const Shape& sizes, bool ceil_mode) {
  const int rank = spatial_rank(x);
  const std::vector<int64_t> strides = per_axis(call, "strides", rank, 1);
  const std::vector<int64_t> dilations = per_axis(call, "dilations", rank, 1);
  const std::vector<int64_t> pads = per_axis(call, "pads", 2 * rank, 0);
  const auto mode = call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (mode != "NOTSET" && std::ranges::max(pads) > 0) {
    refuse("attribute 'pads' cannot be used with auto_pad '{}'", mode);
  }

  Window window;
  for (int i = 0; i < rank; ++i) {
    const Index length = x.dim(kFirstSpatialAxis + i);
    WindowAxis along;
    along.size = sizes[i];
    along.stride = strides[i];
    along.dilation = dilations[i];
    if (mode.starts_with("SAME")) {
      along.count = ceil_div(length, along.stride);
      const Index total = overhang(along, length);
      along.before = mode == "SAME_UPPER" ? total / 2 : ceil_div(total, 2);
      along.after = total - along.before;
    } else {
      along.before = pads[i];
      along.after = pads[rank + i];
      Index last_start = along.before + length + along.after - span_of(along);
      if (ceil_mode && mode == "NOTSET") {
        last_start = min(last_start + along.stride, along.before + length) - 1;
      }
      const std::string what = fmt::format("a window of {} to fit in a padded size of {}",
                                           span_of(along), along.before + length + along.after);
      if (!call.builder().facts().assume(last_start, what)) refuse("it needs {}", what);
      along.count = last_start / along.stride + 1;
    }
    window.push_back(along);
  }
  return window;
}

Value conv(Call& call) {
  const Value x = call.input(0);
  const Value weight = call.input(1);
  const int rank = spatial_rank(x);
  const int64_t groups = call.integer("group", 1);
  if (groups < 1) refuse("attribute 'group' must be at least 1, not {}", groups);
  SizeFacts& facts = call.builder().facts();
  if (weight.rank() != x.rank() || !facts.assume_equal(x.dim(1), weight.dim(1) * groups)) {
    refuse("the weight {} does not fit the input {} with group = {}", to_string(weight.shape()),
           to_string(x.shape()), groups);
  }

  const Shape filters = weight.shape();
  const Shape sizes =
      kernel_shape(call, rank).value_or(Shape(filters.begin() + kFirstSpatialAxis, filters.end()));
  for (int i = 0; i < rank; ++i) {
    if (!facts.assume_equal(filters[kFirstSpatialAxis + i], sizes[i])) {
      refuse("kernel_shape {} is not that of the weight {}", to_string(sizes), to_string(filters));
    }
  }

  Value y = convolution(x, weight, declared_window(call, x, sizes, false), groups);
  const auto bias = call.optional_input(2);
  if (!bias) return y;
  if (bias->rank() != 1 || !facts.assume_equal(bias->dim(0), y.dim(1))) {
    refuse("the bias {} does not give one value for each of {} filters", to_string(bias->shape()),
           y.dim(1));
  }
  return y + append_axes(*bias, rank);
}

Window pooling_window(Call& call, const Value& x) {
  const auto sizes = kernel_shape(call, spatial_rank(x));
  if (!sizes) refuse("attribute 'kernel_shape' is missing");
  Window window = declared_window(call, x, *sizes, call.flag("ceil_mode"));
  for (const WindowAxis& along : window) {
    if (const Index most = max(along.before, along.after); prove_at_most(span_of(along), most)) {
      refuse("padding of {} would fill a whole window of {}", most, span_of(along));
    }
  }
  return window;
}

/// The axes of `pooled_taps` that run within a window.
std::vector<int> tap_axes(const Value& x) { return axis_range(kFirstSpatialAxis, x.rank()); }

/// `[batch, channels, *sizes, *counts]`, with `fill` also where `ceil_mode` outruns the padding.
Value pooled_taps(Call& call, const Value& x, Window window, const Operand& fill) {
  if (call.flag("ceil_mode")) {
    for (int axis : tap_axes(x)) {
      WindowAxis& along = window[axis - kFirstSpatialAxis];
      const Index needed = overhang(along, x.dim(axis));
      along.after = needed.constant() ? needed : along.after + along.stride - 1;
    }
  }
  return windows(x, window, fill);
}

Operand lowest_of(DType dtype) {
  if (is_float(dtype)) return -kInfinity;
  if (dtype == DType::I8) return std::numeric_limits<int8_t>::min();
  if (dtype == DType::U8) return 0;
  refuse("input 0 must hold floats, int8 or uint8, not {}", name_of(dtype));
}

std::vector<Value> max_pool(Call& call) {
  const Value x = call.input(0);
  const Window window = pooling_window(call, x);
  const std::vector<int> axes = tap_axes(x);
  const Value taps = pooled_taps(call, x, window, lowest_of(x.dtype()));
  const Value peak = reduce_max(taps, axes);
  const bool column_major = call.flag("storage_order");
  if (!call.wants_output(1)) return {squeeze(peak, axes)};

  if (column_major) refuse("storage_order=1 is not supported with the Indices output");
  constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
  const Value offsets = reshape(call.builder().iota(product(x.shape())), x.shape());
  const Value places = pooled_taps(call, offsets, window, kNowhere);
  const Value first = reduce_min(where(equal(taps, peak) | is_nan(taps), places, kNowhere), axes);
  return {squeeze(peak, axes), squeeze(first, axes)};
}

/// For each window along one axis, how many of its taps lie from `low` up to `high`.
Value taps_between(const Value& like, const WindowAxis& along, const Index& low,
                   const Index& high) {
  const auto number = [&](const Index& size) { return size_scalar(like, size); };
  if (prove_at_most(low, -along.before) && overhang(along, high) == 0) return number(along.size);
  const Value start = Builder::of(like).iota(along.count) * number(along.stride);
  const auto taps_below = [&](const Index& bound) {
    const Value reach = maximum(number(bound + along.before + along.dilation - 1) - start, 0);
    return minimum(reach / number(along.dilation), number(along.size));
  };
  return taps_below(high) - taps_below(low);
}

Value average_pool(Call& call) {
  return rounded_once(call.input(0), [&](const Value& x) {
    if (!is_float(x.dtype())) refuse("input 0 must hold floats, not {}", name_of(x.dtype()));
    const Window window = pooling_window(call, x);
    const bool counts_padding = call.flag("count_include_pad");
    const std::vector<int> axes = tap_axes(x);
    Value divisor = size_scalar(x, 1);
    for (int axis : axes) {
      const WindowAxis& along = window[axis - kFirstSpatialAxis];
      const Value counted = counts_padding
                                ? taps_between(x, along, -along.before, x.dim(axis) + along.after)
                                : taps_between(x, along, 0, x.dim(axis));
      divisor = append_axes(divisor, 1) * counted;
    }
    const Value sums = squeeze(reduce_sum(pooled_taps(call, x, window, 0), axes), axes);
    return sums / cast(divisor, x.dtype());
  });
}

constexpr Operator kOperators[] = {
    {"AveragePool", average_pool},
    {"Conv", conv},
    {"MaxPool", max_pool},
};

}  // namespace

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace braze::onnx
