// Convolution and pooling. Both work on [batch, channels, *lengths].

#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/deformation.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/pooling.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

constexpr int kFirstSpatialAxis = 2;

void check_has_lengths(const Value& x) {
  if (x.rank() <= kFirstSpatialAxis) {
    refuse("input 0 must have a batch, channels and at least one more axis, not {}",
           to_string(x.shape()));
  }
}

int spatial_rank(const Value& x) {
  check_has_lengths(x);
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

std::string_view padding_mode(Call& call, const std::vector<int64_t>& pads) {
  const auto mode = call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (mode != "NOTSET" && std::ranges::max(pads) > 0) {
    refuse("attribute 'pads' cannot be used with auto_pad '{}'", mode);
  }
  return mode;
}

/// The window of `sizes` over `x`, with the padding that the node declares. Under `ceil_mode` the
/// last window may reach beyond that, but it starts before the end of `x`.
Window declared_window(Call& call, const Value& x, const Shape& sizes, bool ceil_mode) {
  const int rank = spatial_rank(x);
  const std::vector<int64_t> strides = per_axis(call, "strides", rank, 1);
  const std::vector<int64_t> dilations = per_axis(call, "dilations", rank, 1);
  const std::vector<int64_t> pads = per_axis(call, "pads", 2 * rank, 0);
  const auto mode = padding_mode(call, pads);

  Window window;
  for (int i = 0; i < rank; ++i) {
    const Index length = x.dim(kFirstSpatialAxis + i);
    WindowAxis along;
    along.size = sizes[i];
    along.stride = strides[i];
    along.dilation = dilations[i];
    if (mode.starts_with("SAME")) {
      pad_to_cover(along, length, mode == "SAME_UPPER");
    } else {
      along.before = pads[i];
      along.after = pads[rank + i];
      along.count = window_count(x, along, length, ceil_mode && mode == "NOTSET");
    }
    window.push_back(along);
  }
  return window;
}

int64_t group_count(Call& call, std::string_view name = "group") {
  const int64_t groups = call.integer(name, 1);
  if (groups < 1) refuse("attribute '{}' must be at least 1, not {}", name, groups);
  return groups;
}

/// The `sizes` of the filters, as kernel_shape gives them if it is there. The two must agree.
Shape declared_sizes(Call& call, const Value& weight, const Shape& sizes) {
  Shape declared = kernel_shape(call, spatial_rank(weight)).value_or(sizes);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!call.builder().facts().assume_equal(sizes[i], declared[i]))
      refuse("kernel_shape {} is not that of the weight {}", to_string(declared),
             to_string(weight.shape()));
  }
  return declared;
}

Value conv(Call& call) {
  const Value x = call.input(0);
  return convolve(call, x, call.input(1), call.optional_input(2));
}

Value conv_transpose(Call& call) {
  const Value x = call.input(0);
  const Value weight = call.input(1);
  const int rank = spatial_rank(x);
  const Shape sizes = declared_sizes(call, weight, transposed_filter_sizes(x, weight));
  const std::vector<int64_t> strides = per_axis(call, "strides", rank, 1);
  const std::vector<int64_t> dilations = per_axis(call, "dilations", rank, 1);
  const std::vector<int64_t> pads = per_axis(call, "pads", 2 * rank, 0);
  const std::vector<int64_t> extra = per_axis(call, "output_padding", rank, 0);
  const std::vector<int64_t> wanted = per_axis(call, "output_shape", rank, 0);
  const bool has_shape = call.find<std::vector<int64_t>>("output_shape") != nullptr;
  const auto mode = padding_mode(call, pads);

  Window window;
  Shape lengths;
  for (int i = 0; i < rank; ++i) {
    WindowAxis along = {
        sizes[i], x.dim(kFirstSpatialAxis + i), strides[i], dilations[i], pads[i], pads[rank + i]};
    const Index full = reach_of(along) + extra[i];
    Index length = full - along.before - along.after;
    if (has_shape || mode.starts_with("SAME")) {
      length = has_shape ? wanted[i] : along.count * along.stride;
      const Index total = max(full - length, 0);
      along.before = mode == "SAME_UPPER" ? total / 2 : ceil_div(total, 2);
      along.after = total - along.before;
    }
    window.push_back(along);
    lengths.push_back(length);
  }
  return with_bias(transposed_convolution(x, weight, window, group_count(call), lengths),
                   call.optional_input(2));
}

Value deform_conv(Call& call) {
  const Value x = call.input(0);
  const Value weight = call.input(1);
  const int rank = spatial_rank(x);
  if (!is_float(x.dtype()) || weight.dtype() != x.dtype())
    refuse("it takes one type of float, not {} and {}", type_of(x), type_of(weight));
  const int64_t groups = group_count(call);
  const int64_t offset_groups = group_count(call, "offset_group");
  const Shape sizes = declared_sizes(call, weight, filter_sizes(x, weight, groups));
  const Window window = declared_window(call, x, sizes, false);
  const auto for_each_tap = [&](int parts) {
    return extended({x.dim(0), offset_groups * product(sizes) * parts}, window, &WindowAxis::count);
  };
  const Value offsets = call.input(2);
  const auto mask = call.optional_input(4);
  require_shape(offsets, for_each_tap(rank), "the offsets");
  if (mask) require_shape(*mask, for_each_tap(1), "the mask");
  return with_bias(deformable_convolution(x, weight, window, groups, offsets, mask, offset_groups),
                   call.optional_input(3));
}

Pooling pooling_of(Call& call, const Value& x) {
  const auto sizes = kernel_shape(call, spatial_rank(x));
  if (!sizes) refuse("attribute 'kernel_shape' is missing");
  Window window = declared_window(call, x, *sizes, call.flag("ceil_mode"));
  for (const WindowAxis& along : window) {
    if (const Index most = max(along.before, along.after); prove_at_most(span_of(along), most)) {
      refuse("padding of {} would fill a whole window of {}", most, span_of(along));
    }
  }
  return {std::move(window), call.flag("ceil_mode")};
}

std::vector<Value> greatest(Call& call) {
  const Value x = call.input(0);
  if (!is_float(x.dtype()) && x.dtype() != DType::I8 && x.dtype() != DType::U8)
    refuse("input 0 must hold floats, int8 or uint8, not {}", name_of(x.dtype()));
  if (call.flag("storage_order") && call.wants_output(1))
    refuse("storage_order=1 is not supported with the Indices output");
  const auto [peaks, indices] = max_pool(x, pooling_of(call, x), {.indexes_whole_tensor = true});
  return {peaks, indices};
}

Value max_unpool(Call& call) {
  const Value x = call.input(0);
  const Value indices = call.input(1);
  const int rank = spatial_rank(x);
  require_shape(indices, x.shape(), "the indices");
  const auto sizes = kernel_shape(call, rank);
  if (!sizes) refuse("attribute 'kernel_shape' is missing");
  const std::vector<int64_t> strides = per_axis(call, "strides", rank, 1);
  const std::vector<int64_t> pads = per_axis(call, "pads", 2 * rank, 0);
  Shape shape = x.shape();
  for (int i = 0; i < rank; ++i) {
    Index& length = shape[kFirstSpatialAxis + i];
    length = reach_of({(*sizes)[i], length, strides[i]}) - pads[i] - pads[rank + i];
  }
  if (call.optional_input(2)) shape = call.sizes(2);
  if (std::ssize(shape) != x.rank())
    refuse("output_shape must hold {} numbers, not {}", x.rank(), shape.size());
  const Value zeros = merge_axes(filled(x, shape, 0), 0, x.rank());
  return reshape(scatter(zeros, {from_front_only(indices)}, x), shape);
}

Value average(Call& call) {
  const Value x = call.input(0);
  if (!is_float(x.dtype())) refuse("input 0 must hold floats, not {}", name_of(x.dtype()));
  return average_pool(x, pooling_of(call, x), call.flag("count_include_pad"));
}

/// The norm that the attribute "p" names, over `axes`.
Value lp_norm(Call& call, const Value& x, const std::vector<int>& axes) {
  const double p = call.opset() < 2 ? call.real("p", 2) : static_cast<double>(call.integer("p", 2));
  if (!(p >= 1 && p < kInfinity)) refuse("attribute 'p' must be at least 1, not {}", p);
  return p_norm(x, p, axes);
}

Value lp_pool(Call& call) {
  const Value x = call.input(0);
  const Pooling pooling = pooling_of(call, x);
  const std::vector<int> axes = pooled_axes(x, pooling);
  return squeeze(lp_norm(call, pooled_taps(x, pooling, 0), axes), axes);
}

Value global_lp_pool(Call& call) {
  const Value x = call.input(0);
  return lp_norm(call, x, axis_range(kFirstSpatialAxis, x.rank()));
}

Value local_response_normalization(Call& call) {
  const int64_t size = call.integer("size");
  if (size < 1) refuse("attribute 'size' must be at least 1, not {}", size);
  return local_response_norm(call.input(0), size, call.real("alpha", 1e-4F),
                             call.real("beta", 0.75), call.real("bias", 1));
}

std::vector<Value> causal_conv_with_state(Call& call) {
  const Value x = call.input(0);
  const Value weight = call.input(1);
  if (x.rank() != 3 || weight.rank() != 3 || weight.dim(1) != 1 ||
      !call.builder().facts().assume_equal(x.dim(1), weight.dim(0))) {
    refuse("the weight {} does not fit the input {}", to_string(weight.shape()),
           to_string(x.shape()));
  }
  const int64_t dilation = call.integer("dilation", 1);
  if (dilation < 1) refuse("attribute 'dilation' must be at least 1, not {}", dilation);
  const WindowAxis along = {weight.dim(2), x.dim(2), 1, dilation, 0, 0};
  const Index history = span_of(along) - 1;
  const auto past = call.optional_input(3);
  const Value samples = past ? concat({broadcast_to(*past, {x.dim(0), x.dim(1), history}), x}, 2)
                             : pad(x, 2, history, 0);
  const auto bias = call.optional_input(2);
  Value y = with_bias(convolution(widen(samples), widen(weight), {along}, x.dim(1)),
                      bias ? std::optional(widen(*bias)) : std::nullopt);
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") y = silu(y);
  return {cast(y, x.dtype()), slice(samples, 2, x.dim(2), history)};
}

Value fold_columns(Call& call) {
  const Value columns = call.input(0);
  const Shape lengths = call.sizes(1);
  const Shape sizes = call.sizes(2);
  if (columns.rank() != 3 || sizes.size() != lengths.size()) {
    refuse("columns {} with blocks of {} do not make an image of {}", to_string(columns.shape()),
           to_string(sizes), to_string(lengths));
  }
  Shape image = {1, 1};
  image.insert(image.end(), lengths.begin(), lengths.end());
  return columns_to_image(columns, declared_window(call, filled(columns, image, 0), sizes, false),
                          lengths);
}

constexpr Operator kOperators[] = {
    {"AveragePool", average},
    {"CausalConvWithState", causal_conv_with_state},
    {"Col2Im", fold_columns},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"DeformConv", deform_conv},
    {"GlobalLpPool", global_lp_pool},
    {"LRN", local_response_normalization},
    {"LpPool", lp_pool},
    {"MaxPool", greatest},
    {"MaxUnpool", max_unpool},
};

}  // namespace

Value convolve(Call& call, const Value& x, const Value& weight, const std::optional<Value>& bias) {
  check_has_lengths(x);
  const int64_t groups = group_count(call);
  const Shape sizes = declared_sizes(call, weight, filter_sizes(x, weight, groups));
  const Window window = declared_window(call, x, sizes, false);
  return with_bias(convolution(x, weight, window, groups), bias);
}

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace braze::onnx
