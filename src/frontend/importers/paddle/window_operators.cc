// Convolution, pooling and resampling. Formulas work on [batch, channels, *lengths].

#include <algorithm>

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/pooling.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/resampling.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"

namespace braze::paddle {
namespace {

using X = const Value&;

constexpr int kFirstSpatialAxis = 2;

std::vector<int> spatial_axes(X x) { return axis_range(kFirstSpatialAxis, x.rank()); }

template <int rank>
Value image_input(Call& call) {
  return with_rank(channels_first_input(call), kFirstSpatialAxis + rank, kFirstSpatialAxis + rank);
}

/// `sizes`, after checking that there are `count` of them and that none is below `least`.
Shape checked(std::string_view name, Shape sizes, size_t count, int64_t least) {
  if (sizes.size() != count) refuse("'{}' must hold {} numbers, not {}", name, count, sizes.size());
  for (const Index& size : sizes) {
    if (prove_at_most(size, least - 1))
      refuse("'{}' must hold numbers of at least {}, not {}", name, least, size);
  }
  return sizes;
}

Shape listed(Call& call, std::string_view name) {
  const std::vector<int64_t>& numbers = call.integers(name);
  return {numbers.begin(), numbers.end()};
}

/// A window of `sizes` with the operation's strides, dilations and padding, but no counts yet.
Window declared_window(Call& call, X x, const Shape& sizes) {
  const size_t rank = sizes.size();
  const Shape strides = checked("strides", listed(call, "strides"), rank, 1);
  const Shape dilations = call.has("dilations")
                              ? checked("dilations", listed(call, "dilations"), rank, 1)
                              : Shape(rank, 1);
  // "paddings" has one amount for each axis, or one for each end of each axis.
  const size_t ends = call.integers("paddings").size() == rank ? 1 : 2;
  const Shape pads = checked("paddings", listed(call, "paddings"), rank * ends, 0);
  const auto rule = call.has("padding_algorithm")
                        ? call.choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"})
                        : "EXPLICIT";
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis along = {sizes[i], 0, strides[i], dilations[i], 0, 0};
    if (rule == "EXPLICIT") {
      along.before = pads[i * ends];
      along.after = pads[i * ends + ends - 1];
    } else if (rule == "SAME") {
      along.dilation = 1;  // Paddle ignores the dilation under "SAME".
      pad_to_cover(along, x.dim(kFirstSpatialAxis + static_cast<int>(i)), true);
    }
    window.push_back(along);
  }
  return window;
}

/// `window` with its missing counts filled in. Under `ceil_mode`, Paddle keeps a last window even
/// if it starts beyond the end.
Window counted(Window window, X x, bool ceil_mode) {
  for (const int axis : spatial_axes(x)) {
    WindowAxis& along = window[axis - kFirstSpatialAxis];
    if (along.count != 0) continue;
    const Index slack = ceil_mode ? along.stride - 1 : 0;
    along.count = window_count(x, along, x.dim(axis) + slack, false);
  }
  return window;
}

template <int rank>
Value convolve(Call& call) {
  const Value x = image_input<rank>(call);
  const Value weight = call.input(1);
  const int64_t groups = call.positive("groups");
  const Window window =
      counted(declared_window(call, x, filter_sizes(x, weight, groups)), x, false);
  return in_data_format(call, convolution(x, weight, window, groups));
}

template <int rank>
Value convolve_transposed(Call& call) {
  const Value x = image_input<rank>(call);
  const Value weight = call.input(1);
  const Shape sizes = transposed_filter_sizes(x, weight);
  Shape extra = listed(call, "output_padding");
  extra = extra.empty() ? Shape(rank, 0) : checked("output_padding", extra, rank, 0);
  const Shape wanted = call.has("output_size") ? listed(call, "output_size") : call.sizes(2);
  if (!wanted.empty()) checked("output_size", wanted, rank, 0);

  Window window = declared_window(call, x, sizes);
  Shape lengths;
  for (int i = 0; i < rank; ++i) {
    WindowAxis& along = window[i];
    along.count = x.dim(kFirstSpatialAxis + i);
    lengths.push_back(wanted.empty() ? reach_of(along) - along.before - along.after + extra[i]
                                     : wanted[i]);
  }
  return in_data_format(
      call, transposed_convolution(x, weight, window, call.positive("groups"), lengths));
}

/// What the attributes of a pool say, where `given` is its "kernel_size".
Pooling pooling_of(Call& call, X x, const Shape& given) {
  Shape sizes = checked("kernel_size", given, x.rank() - kFirstSpatialAxis, 1);
  const Window window = declared_window(call, x, sizes);
  const bool ceil_mode = call.flag("ceil_mode", false);
  const bool is_adaptive = call.flag("adaptive");
  if (call.flag("global_pooling")) return {.bins = Shape(sizes.size(), 1)};
  for (Index& size : sizes) {
    if (!call.builder().facts().assume_at_most(1, size))
      refuse("a pool cannot have the size {}", size);
    size = max(size, 1);
  }
  return is_adaptive ? Pooling{.bins = sizes} : Pooling{counted(window, x, ceil_mode), ceil_mode};
}

Value floats_only(X x) {
  if (!is_float(x.dtype())) refuse("operand 0 must hold floats, not {}", name_of(x.dtype()));
  return x;
}

/// In Paddle, a window that lies wholly in the padding gives the lowest float32, and the first of
/// equal maxima takes the gradient.
constexpr PeakRules kPeakRules = {.padding = std::numeric_limits<float>::lowest(),
                                  .first_takes_gradient = true};

template <int rank>
Value pool(Call& call) {
  const Value x = floats_only(image_input<rank>(call));
  const Pooling pooling =
      pooling_of(call, x, call.has("kernel_size") ? listed(call, "kernel_size") : call.sizes(1));
  const bool counts_padding = !call.flag("exclusive");
  const bool averages = call.choice("pooling_type", {"avg", "max"}) == "avg";
  return in_data_format(call, averages ? average_pool(x, pooling, counts_padding)
                                       : max_pool(x, pooling, kPeakRules).values);
}

/// The peaks, and their int32 places within a channel.
template <int rank>
Values max_pool_with_index(Call& call) {
  const Value x =
      floats_only(with_rank(call.input(0), kFirstSpatialAxis + rank, kFirstSpatialAxis + rank));
  const auto [peaks, places] =
      max_pool(x, pooling_of(call, x, listed(call, "kernel_size")), kPeakRules);
  return {peaks, cast(places, DType::I32)};
}

/// The window of `unfold` and `fold`. Four paddings are in the order top, left, bottom, right.
Window blocks_of(Call& call, X images) {
  Window window =
      declared_window(call, images, checked("kernel_sizes", listed(call, "kernel_sizes"), 2, 1));
  if (call.integers("paddings").size() == 4) std::swap(window[0].after, window[1].before);
  return counted(window, images, false);
}

Value unfold(Call& call) {
  const Value x = with_rank(call.input(0), 4, 4);
  const Window window = blocks_of(call, x);
  return merge_axes(merge_axes(windows(x, window, 0), 4, 6), 1, 4);
}

Value fold(Call& call) {
  const Value x = with_rank(call.input(0), 3, 3);
  const Shape lengths = checked("output_sizes", listed(call, "output_sizes"), 2, 0);
  return columns_to_image(x, blocks_of(call, filled(x, {1, 1, lengths[0], lengths[1]}, 0)),
                          lengths);
}

/// How each spatial axis is resized. Sizes in operands take precedence, then scales, and then sizes
/// in attributes.
std::vector<Stretch> stretches_of(Call& call, X x) {
  const size_t rank = x.rank() - kFirstSpatialAxis;
  Shape sizes = {call.integer("out_d"), call.integer("out_h"), call.integer("out_w")};
  sizes.erase(sizes.begin(), sizes.end() - static_cast<int>(rank));
  std::vector<double> scales = call.reals("scale");
  if (call.has_input(3)) {
    const auto known = call.constants(3);
    if (!known) refuse("its scale decides a shape, so it must be constant");
    scales = *known;
  }
  for (const int position : {1, 2}) {
    if (!call.has_input(position)) continue;
    sizes = call.sizes(position);
    scales.clear();
  }
  if (scales.size() == 1) scales.resize(rank, scales[0]);
  if (scales.empty()) checked("size", sizes, rank, 1);
  if (!scales.empty() && scales.size() != rank)
    refuse("it needs {} scales, not {}", rank, scales.size());

  std::vector<Stretch> stretches;
  for (const int axis : spatial_axes(x)) {
    const int i = axis - kFirstSpatialAxis;
    stretches.push_back(
        scales.empty()
            ? Stretch{axis, sizes[i], real_size(x, sizes[i]), real_size(x, x.dim(axis)), {}}
            : by_scale(x, axis, round_to(DType::F32, scales[i])));
  }
  return stretches;
}

/// The source coordinates for `along`, which is one of `all`, with Paddle's two special cases.
Coordinates source_of(X given, const Stretch& along, const std::vector<Stretch>& all,
                      std::string_view transform) {
  Coordinates at = coordinates(given, along, transform);
  // In 2-D, an output axis of size 1 samples at -0.5, and not at the middle of the input.
  if (all.size() == 2 && transform == "half_pixel" && !prove_at_most(2, along.count))
    at = where(equal(size_scalar(given, along.count), 1), -0.5, at);
  // If the scales are too small to change any size, Paddle copies the input.
  Index growth = 0;
  for (const Stretch& other : all) {
    if (!other.scale || *other.scale < 1 || *other.scale >= 2) return at;
    growth = growth + other.count - given.dim(other.axis);
  }
  return where(equal(size_scalar(given, growth), 0),
               cast(Builder::of(given).iota(along.count), DType::F64), at);
}

enum class Method : uint8_t { Nearest, Linear, Cubic };

template <Method method, int least_rank, int most_rank = least_rank>
Value resize(Call& call) {
  const Value given = with_rank(channels_first_input(call), kFirstSpatialAxis + least_rank,
                                kFirstSpatialAxis + most_rank);
  call.ignore("interp_method");  // The operator's name says the same.
  const bool aligns_corners = call.flag("align_corners");
  const bool centres = call.integer("align_mode") == 0 || method == Method::Cubic;
  const char* transform = aligns_corners                         ? "align_corners"
                          : centres && method != Method::Nearest ? "half_pixel"
                                                                 : "asymmetric";
  const std::vector<Stretch> stretches = stretches_of(call, given);
  const auto grows = [&](const Stretch& along) {
    return prove_at_most(2 * given.dim(along.axis), along.count);
  };
  const auto resampled = [&](Value x) {
    // Neither of Paddle's special cases arises where every axis doubles.
    if (!aligns_corners && std::ranges::all_of(stretches, grows))
      return resized(
          x, stretches,
          {transform, method == Method::Nearest ? "floor" : "", {method == Method::Cubic, -0.75}});
    for (const Stretch& along : stretches) {
      const Coordinates at = source_of(given, along, stretches, transform);
      x = method == Method::Nearest ? sampled(x, along.axis, floor(aligns_corners ? at + 0.5 : at))
                                    : interpolated(x, along, at, {method == Method::Cubic, -0.75});
    }
    return x;
  };
  return in_data_format(call, rounded_once(given, resampled));
}

Value grid_sample(Call& call) {
  const auto mode = call.choice("mode", {"bilinear", "nearest"});
  const auto padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Value x = call.input(0);
  return sampled_on_grid(x, call.input(1), {mode, padding, call.flag("align_corners")});
}

/// Matrices `[batch, axes, axes + 1]` applied to the centre of each element, from -1 to 1.
Value affine_grid(Call& call) {
  const Shape shape = call.sizes(1);
  if (shape.size() != 4 && shape.size() != 5)
    refuse("{} is not the shape of images", to_string(shape));
  const int rank = static_cast<int>(shape.size()) - kFirstSpatialAxis;
  const bool aligns_corners = call.flag("align_corners");
  return rounded_once(call.input(0), [&](X theta) {
    Shape spread(rank + 1, 1);
    spread[0] = shape[0];
    spread.insert(spread.end(), {rank, rank + 1});
    const Values columns = split(reshape(theta, spread), -1, Shape(rank + 1, 1));
    Value grid = squeeze(columns[rank], {-1});
    // A point lists its coordinates from the last axis to the first.
    for (int i = 0; i < rank; ++i) {
      const Index& length = shape.end()[-1 - i];
      const Value position = cast(call.builder().iota(length), DType::F64);
      const Value unit = aligns_corners ? position * 2 / real_size(theta, max(length - 1, 1)) - 1
                                        : (position * 2 + 1) / real_size(theta, length) - 1;
      grid = grid + squeeze(columns[i], {-1}) * append_axes(cast(unit, theta.dtype()), i + 1);
    }
    return grid;
  });
}

constexpr Operator kOperators[] = {
    {"affine_grid", affine_grid},
    {"bicubic_interp", resize<Method::Cubic, 2>},
    {"bilinear_interp", resize<Method::Linear, 2>},
    {"conv2d", convolve<2>},
    {"conv2d_transpose", convolve_transposed<2>},
    {"conv3d", convolve<3>},
    {"conv3d_transpose", convolve_transposed<3>},
    {"depthwise_conv2d", convolve<2>},
    {"depthwise_conv2d_transpose", convolve_transposed<2>},
    {"fold", fold},
    {"grid_sample", grid_sample},
    {"linear_interp", resize<Method::Linear, 1>},
    {"max_pool2d_with_index", max_pool_with_index<2>},
    {"max_pool3d_with_index", max_pool_with_index<3>},
    {"nearest_interp", resize<Method::Nearest, 1, 3>},
    {"pool2d", pool<2>},
    {"pool3d", pool<3>},
    {"trilinear_interp", resize<Method::Linear, 3>},
    {"unfold", unfold},
};

}  // namespace

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace braze::paddle
