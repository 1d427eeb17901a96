#include "frontend/ops/resampling.h"

#include <algorithm>
#include <cmath>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`.
Value cubic_weight(const Value& distance, double a) {
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(less(distance, 1), near, where(less(distance, 2), far, 0));
}

Value filter_weight(const Value& distance, const Filter& filter) {
  return filter.is_cubic ? cubic_weight(distance, filter.cubic_slope) : maximum(1 - distance, 0);
}

/// How many taps the filter has on each side, before any widening.
int64_t reach_of(const Filter& filter) { return filter.is_cubic ? 2 : 1; }

struct Width {
  /// The float64 factor, at most 1, by which the filter shortens distances.
  Value density;
  /// Its taps on each side.
  Index reach;
};

Width width_of(const Value& x, const Stretch& along, const Filter& filter) {
  const int64_t reach = reach_of(filter);
  const Index length = x.dim(along.axis);
  if (!filter.antialias || along.count == 0 || (!along.scale && prove_at_most(length, along.count)))
    return {real_size(x, 1), reach};
  // A scale that only a run knows is the ratio of the two sizes.
  if (!along.scale) {
    return {minimum(along.numerator / along.denominator, 1),
            max(ceil_div(reach * length, max(along.count, 1)), reach)};
  }
  constexpr double kLeastDensity = 0x1p-40;
  const double density = std::min(*along.scale, 1.0);
  if (density < kLeastDensity) refuse("a scale of {} is too small for antialias", density);
  return {Builder::of(x).real_scalar(DType::F64, density),
          static_cast<int64_t>(std::ceil(static_cast<double>(reach) / density))};
}

/// An axis that grows or shrinks by a whole factor, so that the same few weights serve all along
/// it. Each window over the padded input gives one result for each of `fractions`.
struct Stencil {
  int axis;
  WindowAxis window;
  /// How far each of a window's results lies past the window's middle tap.
  std::vector<double> fractions;
  /// How many of the first window's results lie before the start of the axis.
  int64_t skipped;
  Index count;
};

double rounded(double at, std::string_view rounding) {
  if (rounding == "round_prefer_floor") return std::ceil(at - 0.5);
  if (rounding == "round_prefer_ceil") return std::floor(at + 0.5);
  return rounding == "ceil" ? std::ceil(at) : std::floor(at);
}

std::optional<Stencil> find_stencil(const Value& x, const Stretch& along, const Resampling& how) {
  constexpr int64_t kLargestFactor = 64;
  const Index length = x.dim(along.axis);
  const double scale = along.scale.value_or(
      static_cast<double>(divide_exactly(along.count, length).value_or(0).constant().value_or(0)));
  if (!(scale >= 1.0 / kLargestFactor && scale <= kLargestFactor) || prove_at_most(along.count, 0))
    return std::nullopt;
  const int64_t up = std::max<int64_t>(std::llround(scale), 1);
  const int64_t down = std::max<int64_t>(std::llround(1 / scale), 1);
  const bool is_centred =
      how.transform == "half_pixel" ||
      (how.transform == "pytorch_half_pixel" && (up > 1 || prove_at_most(2, along.count)));
  const bool interpolates = how.rounding.empty();
  if (scale * static_cast<double>(down) != static_cast<double>(up) ||
      along.count != length * up / down || (!is_centred && how.transform != "asymmetric") ||
      (interpolates &&
       (how.filter.antialias || how.filter.exclude_outside || !is_float(x.dtype()))))
    return std::nullopt;

  const auto at = [&](int64_t i) {
    const double centre = is_centred ? 0.5 : 0;
    return (static_cast<double>(i) + centre) * static_cast<double>(down) / static_cast<double>(up) -
           centre;
  };
  const double middle = rounded(at(0), how.rounding);
  int64_t skipped = 0;
  while (rounded(at(-1 - skipped), how.rounding) == middle) ++skipped;
  Stencil stencil{along.axis, {}, {}, skipped, along.count};
  for (int64_t i = 0; i < up; ++i) stencil.fractions.push_back(at(i - skipped) - middle);
  const int64_t taps = !interpolates ? 1 : how.filter.is_cubic ? 4 : 2;
  const int64_t before = (taps - 1) / 2 - std::llround(middle);
  const int64_t more = skipped > 0 ? 1 : 0;
  stencil.window = {taps,   length / down + more,
                    down,   1,
                    before, std::max<int64_t>(more + taps - down - before, 0)};
  return stencil;
}

/// Applies `stencil` to `x`, which has its padding already.
Value stenciled(const Value& x, const Stencil& stencil, const Filter& filter) {
  const int axis = stencil.axis;
  const WindowAxis& window = stencil.window;
  const Index start = max(-window.before, 0);
  std::vector<ViewAxis> view = {{window.size, axis, 1}};
  for (int i = 0; i < x.rank(); ++i)
    view.push_back(i == axis ? ViewAxis{window.count, i, window.stride} : ViewAxis{x.dim(i), i, 1});
  const Value taps =
      unsqueeze(strided(slice(x, axis, min(start, x.dim(axis)), max(x.dim(axis) - start, 0)), view),
                {axis + 2});

  const auto phases = std::ssize(stencil.fractions);
  Tensor fractions(DType::F64, {phases});
  std::ranges::copy(stencil.fractions, fractions.elements<double>().begin());
  const auto term = [&](int64_t tap) {
    const Value distance =
        abs(Builder::of(x).constant(fractions) - (tap - (Polynomial::offset(window.size) - 1) / 2));
    return at_position(taps, 0, tap) *
           append_axes(cast(filter_weight(distance, filter), x.dtype()), x.rank() - axis - 1);
  };
  Shape shape = sizes_from(taps, 1);
  shape[axis + 1] = phases;
  Value sum = window.size == 1 ? broadcast_to(at_position(taps, 0, 0), shape) : term(0);
  for (int64_t tap = 1; tap < Polynomial::offset(window.size); ++tap) sum = sum + term(tap);
  return slice(merge_axes(sum, axis, axis + 2), axis, stencil.skipped, stencil.count);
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

/// How far an image's edge lies beyond the centre of its outermost pixel.
double margin_of(const GridSampling& sampling) { return sampling.aligns_corners ? 0 : 0.5; }

/// Along one axis, the positions that each point of a grid reads, and their weights. Both have a
/// leading axis of taps.
std::pair<Value, Value> grid_taps(const GridSampling& sampling, Coordinates at, const Index& size) {
  const std::string_view mode = sampling.mode;
  const std::string_view padding = sampling.padding;
  Builder& builder = Builder::of(at);
  const Value last = cast(size_scalar(at, size - 1), at.dtype());
  const Value margin = builder.real_scalar(at.dtype(), margin_of(sampling));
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
  return {clamp(positions, 0, size_scalar(at, size - 1)), weights};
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
    Stretch stretch = by_computed_scale(x, axis, Builder::of(x).real_scalar(DType::F32, scale));
    stretch.scale = scale;
    stretch.rounds_to_float32 = false;
    return stretch;
  }
  const double count = round_to(DType::F32, static_cast<double>(*fixed) * scale);
  return {axis, static_cast<int64_t>(count), Builder::of(x).real_scalar(DType::F64, scale),
          real_size(x, 1), scale};
}

Stretch by_computed_scale(const Value& x, int axis, const Value& scale) {
  const Value length = cast(size_scalar(x, x.dim(axis)), DType::F32);
  return {axis,
          truncated_size(length * cast(scale, DType::F32)),
          cast(scale, DType::F64),
          real_size(x, 1),
          std::nullopt,
          true};
}

Coordinates coordinates(const Value& x, const Stretch& along, std::string_view transform) {
  const Value position = cast(Builder::of(x).iota(along.count), DType::F64);
  const auto unscaled = [&](const Value& at) {
    const Value quotient = at * along.denominator / along.numerator;
    return along.rounds_to_float32 ? cast(cast(quotient, DType::F32), DType::F64) : quotient;
  };
  if (transform == "asymmetric") return unscaled(position);
  Value centre = unscaled(position + 0.5);
  if (transform == "tf_half_pixel_for_nn") return centre;
  if (transform == "half_pixel") return centre - 0.5;

  const Value length = real_size(x, x.dim(along.axis));
  const Value count = real_size(x, along.count);
  if (transform == "half_pixel_symmetric")
    return unscaled(position + 0.5 - count * 0.5) + (length - 1) * 0.5;
  if (transform == "pytorch_half_pixel") return where(greater(count, 1), centre - 0.5, 0);
  return position * (length - 1) / maximum(count - 1, 1);
}

Value sampled(const Value& x, int axis, const Coordinates& at) {
  return take(x, clamp(cast(at, DType::I64), 0, size_scalar(x, x.dim(axis) - 1)), axis);
}

Value interpolated(const Value& x, const Stretch& along, const Coordinates& at,
                   const Filter& filter) {
  if (!is_float(x.dtype())) refuse("only floats are interpolated, not {}", name_of(x.dtype()));
  const Width width = width_of(x, along, filter);

  const auto weight_of = [&](const Coordinates& tap) {
    Value weight = filter_weight(abs(tap - at) * width.density, filter);
    if (filter.exclude_outside) {
      weight = where(equal(tap, clamp(tap, 0, real_size(x, x.dim(along.axis) - 1))), weight, 0);
    }
    return append_axes(cast(weight, x.dtype()), x.rank() - along.axis - 1);
  };

  const bool normalizes = filter.antialias || filter.exclude_outside;
  const int64_t reach = reach_of(filter);
  if (width.reach != reach) {
    // A widened filter may have any number of taps, so they get an axis.
    const Value offsets =
        cast(Builder::of(x).iota(2 * width.reach), DType::F64) - real_size(x, width.reach - 1);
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

Coordinates nearest(const Coordinates& at, std::string_view rounding) {
  // As in onnxruntime, a coordinate that misses a tie by a rounding error is a tie.
  constexpr double kHalf = 0.5 + 1e-6;
  if (rounding == "round_prefer_floor") return ceil(at - kHalf);
  if (rounding == "round_prefer_ceil") return floor(at + kHalf);
  return rounding == "floor" ? floor(at) : ceil(at);
}

Value resized(Value x, const std::vector<Stretch>& stretches, const Resampling& how) {
  std::vector<Stencil> stencils;
  for (const Stretch& along : stretches) {
    if (along.scale == 1) continue;
    if (auto stencil = find_stencil(x, along, how)) {
      stencils.push_back(*std::move(stencil));
      continue;
    }
    const Coordinates at = coordinates(x, along, how.transform);
    x = how.rounding.empty() ? interpolated(x, along, at, how.filter)
                             : sampled(x, along.axis, nearest(at, how.rounding));
  }
  // All axes are padded at once, while the tensor is small.
  for (const Stencil& stencil : stencils)
    x = pad_with_own(x, stencil.axis, max(stencil.window.before, 0), stencil.window.after,
                     Border::Edge);
  for (const Stencil& stencil : stencils) x = stenciled(x, stencil, how.filter);
  return x;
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

  const double margin = margin_of(sampling);
  std::vector<Coordinates> at;
  for (int i = 0; i < rank; ++i) {
    // A point lists its coordinates from the last axis to the first.
    const Value unit = at_position(grid, -1, rank - 1 - i);
    const Value last = cast(size_scalar(x, x.dim(2 + i) - 1), unit.dtype());
    at.push_back((unit + 1) * 0.5 * (last + 2 * margin) - margin);
  }
  return cast(sampled_at(x, at, sampling), images.dtype());
}

Value sampled_at(const Value& x, const std::vector<Coordinates>& at, const GridSampling& sampling) {
  const int rank = x.rank() - 2;
  // The gathered elements have the shape [*taps, batch, channels, *points].
  std::vector<Subscript> subscripts = {rank, rank + 1};
  Shape shape = sizes_from(at.front(), 1);
  shape.insert(shape.begin(), {x.dim(0), x.dim(1)});
  Value weight = Builder::of(x).real_scalar(x.dtype(), 1);
  for (int i = 0; i < rank; ++i) {
    const auto [positions, weights] = grid_taps(sampling, unsqueeze(at[i], {1}), x.dim(2 + i));
    const std::vector<int> later_taps = axis_range(1, rank - i);
    subscripts.emplace_back(unsqueeze(positions, later_taps));
    weight = weight * cast(unsqueeze(weights, later_taps), x.dtype());
    shape.insert(shape.begin() + i, positions.dim(0));
  }
  const std::vector<int> taps = axis_range(0, rank);
  const Value terms = where(equal(weight, 0), 0, gather(x, subscripts, shape) * weight);
  return squeeze(reduce_sum(terms, taps), taps);
}

}  // namespace braze
