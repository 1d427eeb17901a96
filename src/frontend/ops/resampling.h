#pragma once

// Resizing a tensor one axis at a time, with coordinates in float64 so that ties are exact, and
// sampling it on a grid.

#include <optional>
#include <string_view>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// One axis of the result: `count` elements, at `numerator / denominator` times the input's
/// density.
struct Stretch {
  int axis;
  Index count;
  Value numerator;
  Value denominator;
  /// `numerator / denominator`, if that is known at compile time.
  std::optional<double> scale;
  /// Whether positions are divided by `numerator` in float32, which settles ties as the model does.
  bool rounds_to_float32 = false;
};

/// Where the result's elements lie in the input, along one axis.
using Coordinates = Value;

struct Filter {
  bool is_cubic = false;
  double cubic_slope = 0;
  /// Whether to widen the filter when shrinking, so that every input element counts.
  bool antialias = false;
  bool exclude_outside = false;
};

/// A size, as a float64 scalar.
Value real_size(const Value& like, const Index& size);
/// The stretch of `axis` by a float32 `scale`. Its count rounds down.
Stretch by_scale(const Value& x, int axis, double scale);
/// The same, for a scalar that a run computes. The count is the float32 product, rounded down.
Stretch by_computed_scale(const Value& x, int axis, const Value& scale);
/// `transform` is one of ONNX's names for how the two grids line up, such as "half_pixel".
Coordinates coordinates(const Value& x, const Stretch& along, std::string_view transform);
/// The elements at whole coordinates, with the edge repeated beyond either end.
Value sampled(const Value& x, int axis, const Coordinates& at);
Value interpolated(const Value& x, const Stretch& along, const Coordinates& at,
                   const Filter& filter);

/// `at`, rounded as ONNX's `nearest_mode` says, such as "round_prefer_floor".
Coordinates nearest(const Coordinates& at, std::string_view rounding);

struct Resampling {
  /// As `coordinates` takes it.
  std::string_view transform;
  /// As `nearest` takes it; or empty, to interpolate by `filter`.
  std::string_view rounding;
  Filter filter = {};
};

/// `x` stretched along each of `stretches`. An axis that grows or shrinks by a whole factor is a
/// small stencil, and any other is gathered.
Value resized(Value x, const std::vector<Stretch>& stretches, const Resampling& how);

struct GridSampling {
  /// "nearest", or a name that ends in "linear" or "cubic".
  std::string_view mode;
  /// "zeros", "border" or "reflection".
  std::string_view padding;
  bool aligns_corners;
};
/// Samples `images`, `[batch, channels, *lengths]`, at `points`, `[batch, *counts, axes]`.
/// Coordinates run from -1 to 1 across an image.
Value sampled_on_grid(const Value& images, const Value& points, const GridSampling& sampling);
/// The same for the wide images `x`, given the coordinates on each axis, in pixels. Each is
/// `[batch, *counts]`, for any number of counts.
Value sampled_at(const Value& x, const std::vector<Coordinates>& at, const GridSampling& sampling);

}  // namespace braze
