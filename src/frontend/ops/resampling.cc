#include "frontend/ops/resampling.h"

#include <algorithm>
#include <cmath>

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`.
Value cubic_weight(const Value& distance, double a) {
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(less(distance, 1), near, where(less(distance, 2), far, 0));
}

/// The simplest fraction that rounds to the float32 `scale`, as 7 / 10 does to 0.7; or nothing if
/// it would need a large denominator.
std::optional<std::pair<int64_t, int64_t>> as_fraction(double scale) {
  constexpr int64_t kLargestDenominator = 4096;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const double numerator = std::round(scale * static_cast<double>(denominator));
    if (round_to(DType::F32, numerator / static_cast<double>(denominator)) == scale) {
      return std::pair(static_cast<int64_t>(numerator), denominator);
    }
  }
  return std::nullopt;
}

/// `at`, mirrored at `low` and `high` until it lies between them.
Coordinates reflected(const Coordinates& at, const Value& low, const Value& high) {
  const Value span = high - low;
  return where(greater(span, 0), high - abs(abs(at - low) % (2 * span) - span), low);
}

/// Along one axis, the positions that each point of a grid reads, and their weights. Both have a
/// leading axis of taps.
std::pair<Value, Value> grid_taps(const GridSampling& sampling, const Value& unit,
                                  const Index& size) {
  const std::string_view mode = sampling.mode;
  const std::string_view padding = sampling.padding;
  Builder& builder = Builder::of(unit);
  const Value last = cast(size_scalar(unit, size - 1), unit.dtype());
  const Value margin = builder.real_scalar(unit.dtype(), sampling.aligns_corners ? 0 : 0.5);
  Coordinates at = (unit + 1) * 0.5 * (last + 2 * margin) - margin;
  const auto folded = [&](const Coordinates& c) {
    return padding == "reflection" ? reflected(c, -margin, last + margin) : c;
  };

  const bool is_cubic = mode.ends_with("cubic");
  if (!is_cubic && padding != "zeros") at = clamp(folded(at), 0, last);
  const int count = mode == "nearest" ? 1 : is_cubic ? 4 : 2;
  const Value offsets = cast(append_axes(builder.iota(count), at.rank()), at.dtype());
  const Value taps = (mode == "nearest" ? round(at) : floor(at)) + offsets - (is_cubic ? 1 : 0);
  const Value distance = abs(taps - at);
  Value weights = mode == "nearest" ? offsets + 1
                  : is_cubic        ? cubic_weight(distance, -0.75)
                                    : 1 - distance;
  if (padding == "zeros") weights = where(equal(taps, clamp(taps, 0, last)), weights, 0);
  // Clamp again after the cast, since a NaN coordinate casts to an arbitrary integer.
  const Value positions = cast(clamp(is_cubic ? folded(taps) : taps, 0, last), DType::I64);
  return {clamp(positions, 0, size_scalar(unit, size - 1)), weights};
}

}  // namespace

Value real_size(const Value& like, const Index& size) {
  return cast(size_scalar(like, size), DType::F64);
}

Stretch by_scale(const Value& x, int axis, double scale) {
  constexpr double kLargestScale = 0x1p20;
  if (!(scale > 0 && scale <= kLargestScale)) refuse("a scale of {} is out of range", scale);
  const Index length = x.dim(axis);
  if (const auto fraction = as_fraction(scale)) {
    const auto [to, from] = *fraction;
    return {axis, length * to / from, real_size(x, to), real_size(x, from), scale};
  }
  const auto fixed = length.constant();
  if (!fixed || *fixed > INT32_MAX) {
    refuse("a scale of {} is no simple fraction, so it needs a fixed size, not {}", scale, length);
  }
  const double count = round_to(DType::F32, static_cast<double>(*fixed) * scale);
  return {axis, static_cast<int64_t>(count), Builder::of(x).real_scalar(DType::F64, scale),
          real_size(x, 1), scale};
}

Coordinates coordinates(const Value& x, const Stretch& along, std::string_view transform) {
  const Value position = cast(Builder::of(x).iota(along.count), DType::F64);
  if (transform == "asymmetric") return position * along.denominator / along.numerator;
  Value centre = (position + 0.5) * along.denominator / along.numerator;
  if (transform == "tf_half_pixel_for_nn") return centre;
  if (transform == "half_pixel") return centre - 0.5;

  const Value length = real_size(x, x.dim(along.axis));
  const Value count = real_size(x, along.count);
  if (transform == "half_pixel_symmetric") {
    return (position + 0.5 - count * 0.5) * along.denominator / along.numerator +
           (length - 1) * 0.5;
  }
  if (transform == "pytorch_half_pixel") return where(greater(count, 1), centre - 0.5, 0);
  return position * (length - 1) / maximum(count - 1, 1);
}

Value sampled(const Value& x, int axis, const Coordinates& at) {
  return take(x, clamp(cast(at, DType::I64), 0, size_scalar(x, x.dim(axis) - 1)), axis);
}

Value interpolated(const Value& x, const Stretch& along, const Coordinates& at,
                   const Filter& filter) {
  if (!is_float(x.dtype())) refuse("only floats are interpolated, not {}", name_of(x.dtype()));
  if (filter.antialias && !along.scale) refuse("antialias needs scales or fixed sizes");
  const double density =
      filter.antialias && along.count != 0 ? std::min(along.scale.value_or(1), 1.0) : 1;
  constexpr double kLeastDensity = 0x1p-40;
  if (density < kLeastDensity) refuse("a scale of {} is too small for antialias", density);
  const auto reach = static_cast<int64_t>(std::ceil((filter.is_cubic ? 2 : 1) / density));

  const auto weight_of = [&](const Coordinates& tap) {
    const Value distance = abs(tap - at) * density;
    Value weight =
        filter.is_cubic ? cubic_weight(distance, filter.cubic_slope) : maximum(1 - distance, 0);
    if (filter.exclude_outside) {
      weight = where(equal(tap, clamp(tap, 0, real_size(x, x.dim(along.axis) - 1))), weight, 0);
    }
    return append_axes(cast(weight, x.dtype()), x.rank() - along.axis - 1);
  };

  const bool normalizes = filter.antialias || filter.exclude_outside;
  if (density < 1) {
    // A widened filter may have any number of taps, so they get an axis.
    const Value offsets = cast(Builder::of(x).iota(2 * reach), DType::F64) - (reach - 1);
    const Coordinates taps = append_axes(offsets, 1) + floor(at);
    const Value weights = weight_of(taps);
    const Value terms = sampled(x, along.axis, taps) * (weights / reduce_sum(weights, {0}));
    return squeeze(reduce_sum(terms, {along.axis}), {along.axis});
  }
  Coordinates tap = floor(at) - (reach - 1);
  Value total = weight_of(tap);
  Value sum = sampled(x, along.axis, tap) * total;
  for (int64_t i = 1; i < 2 * reach; ++i) {
    tap = tap + 1;
    const Value weight = weight_of(tap);
    sum = sum + sampled(x, along.axis, tap) * weight;
    total = total + weight;
  }
  return normalizes ? sum / total : sum;
}

Value sampled_on_grid(const Value& images, const Value& points, const GridSampling& sampling) {
  const Value x = widen(images);
  const Value grid = widen(points);
  const int rank = x.rank() - 2;
  if (!is_float(x.dtype())) refuse("input 0 must hold floats, not {}", name_of(x.dtype()));
  if (rank < 1 || grid.rank() != x.rank() || grid.dim(-1) != rank ||
      !Builder::of(x).facts().assume_equal(x.dim(0), grid.dim(0))) {
    refuse("the grid {} does not fit the input {}", to_string(grid.shape()), to_string(x.shape()));
  }

  // The gathered elements have the shape [*taps, batch, channels, *points].
  std::vector<Subscript> subscripts = {rank, rank + 1};
  Shape shape = {x.dim(0), x.dim(1)};
  for (int axis = 1; axis <= rank; ++axis) shape.push_back(grid.dim(axis));
  Value weight = Builder::of(x).real_scalar(x.dtype(), 1);
  for (int i = 0; i < rank; ++i) {
    // A point lists its coordinates from the last axis to the first.
    const Value unit = unsqueeze(squeeze(slice(grid, -1, rank - 1 - i, 1), {-1}), {1});
    const auto [positions, weights] = grid_taps(sampling, unit, x.dim(2 + i));
    const std::vector<int> later_taps = axis_range(1, rank - i);
    subscripts.emplace_back(unsqueeze(positions, later_taps));
    weight = weight * cast(unsqueeze(weights, later_taps), x.dtype());
    shape.insert(shape.begin() + i, positions.dim(0));
  }
  const std::vector<int> taps = axis_range(0, rank);
  const Value terms = where(equal(weight, 0), 0, gather(x, subscripts, shape) * weight);
  return cast(squeeze(reduce_sum(terms, taps), taps), images.dtype());
}

}  // namespace braze
