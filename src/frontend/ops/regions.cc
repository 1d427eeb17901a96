#include "frontend/ops/regions.h"

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

Value counting(const Value& like, const Index& count) {
  return cast(Builder::of(like).iota(count), like.dtype());
}

/// The bins of every box, along one axis of the images.
struct Bins {
  /// `[boxes, bins]`.
  Value starts;
  /// `[boxes, 1]`.
  Value size;
  /// The axis's pixels.
  Index length;

  [[nodiscard]] Value last() const { return cast(size_scalar(size, length - 1), size.dtype()); }
  /// Where point `i` of each bin's `count` lies.
  [[nodiscard]] Value point(const Value& i, const Operand& count) const {
    return starts + (i + 0.5) * size / count;
  }
  /// A point within a pixel of the edge takes the edge's value, and one further out is 0.
  [[nodiscard]] Value reaches(const Value& at) const {
    return less_equal(-1, at) & less_equal(at, last() + 1);
  }
};

/// `coordinate` is 0 for x, and 1 for y.
Bins bins_along(const Value& boxes, int coordinate, const Index& count, const Index& length,
                const RegionPooling& how) {
  const auto corner = [&](int column) {
    return slice(boxes, 1, column, 1) * how.scale - (how.has_half_pixels ? 0.5 : 0);
  };
  const Value start = corner(coordinate);
  Value extent = corner(coordinate + 2) - start;
  if (!how.has_half_pixels) extent = maximum(extent, 1);
  const Value size = extent / cast(size_scalar(boxes, count), boxes.dtype());
  return {start + counting(boxes, count) * size, size, length};
}

/// The two pixels around each point, and their weights, as `[2 * samples, boxes, bins]`.
std::pair<Value, Value> taps_of(const Bins& bins, int64_t samples) {
  const Value at = bins.point(append_axes(counting(bins.size, samples), 2), samples);
  const Value inside = clamp(at, 0, bins.last());
  const Value pixels = floor(inside) + append_axes(counting(at, 2), 3);
  const Value weights = where(bins.reaches(at), 1 - abs(pixels - inside), 0);
  // Clamp after the cast, since a NaN coordinate casts to an arbitrary integer.
  const Value places = clamp(cast(pixels, DType::I64), 0, size_scalar(at, bins.length - 1));
  return {merge_axes(places, 0, 2), merge_axes(weights, 0, 2)};
}

Value by_gathering(const Value& x, const Value& owners, const Bins& down, const Bins& across,
                   const RegionPooling& how) {
  // The terms have the shape [taps down, taps across, boxes, channels, rows, columns].
  const auto as_rows = [](const Value& v) { return unsqueeze(v, {1, 3, 5}); };
  const auto as_columns = [](const Value& v) { return unsqueeze(v, {2, 3}); };
  const auto [rows, row_weights] = taps_of(down, how.samples);
  const auto [columns, column_weights] = taps_of(across, how.samples);
  const Shape shape = {rows.dim(0), rows.dim(0), owners.dim(0), x.dim(1), how.rows, how.columns};
  const Value terms =
      gather(x, {append_axes(owners, 3), 3, as_rows(rows), as_columns(columns)}, shape) *
      (as_rows(row_weights) * as_columns(column_weights));
  if (how.takes_maximum) return squeeze(reduce_max(terms, {0, 1}), {0, 1});
  return squeeze(reduce_sum(terms, {0, 1}), {0, 1}) / (how.samples * how.samples);
}

/// `[boxes, bins, pixels]`: each pixel's share in the mean of a bin that has `ceil(size)` points.
Value shares_of(const Bins& bins) {
  // Such points are more than half a pixel apart, so only four can be within a pixel of any place.
  // One more on each side allows for rounding.
  constexpr int kCandidates = 6;
  const Bins each = {append_axes(bins.starts, 1), append_axes(bins.size, 1), bins.length};
  const Value pixel = counting(bins.size, bins.length);
  const Value count = ceil(each.size);
  const Value first = maximum(floor((pixel - 1 - each.starts) * count / each.size - 0.5), 0);
  const Value i = first + append_axes(counting(pixel, kCandidates), 3);
  const Value at = each.point(i, count);
  const Value weights = maximum(1 - abs(clamp(at, 0, each.last()) - pixel), 0) / count;
  return squeeze(reduce_sum(where(less(i, count) & each.reaches(at), weights, 0), {0}), {0});
}

/// The number of points depends on the data, so no gather can list them. But a bin's mean is a
/// weighted sum down the image and then across it, which is two products.
Value by_products(const Value& x, const Value& owners, const Bins& down, const Bins& across) {
  const Value images = Builder::of(x).iota(x.dim(0));
  // The gather makes a bad number fail the run.
  const Value is_owner = equal(append_axes(take(images, owners, 0), 1), images);
  const Value shares = where(unsqueeze(is_owner, {1, 3}), unsqueeze(shares_of(down), {2}), 0);
  const Value sums = contract(shares, merge_axes(swap_axes(x, 1, 2), 2, 4), 2);
  const Value lines = swap_axes(reshape_axes(sums, 2, 3, {x.dim(1), x.dim(3)}), 1, 2);
  return dot(lines, swap_axes(shares_of(across), 1, 2));
}

}  // namespace

Value pooled_regions(const Value& images, const Value& boxes, const Value& owners,
                     const RegionPooling& how) {
  constexpr int64_t kMostSamples = 1024;
  SizeFacts& facts = Builder::of(images).facts();
  if (images.rank() != 4 || !is_float(images.dtype()))
    refuse("the images must be floats on 4 axes, not {}", type_of(images));
  if (boxes.rank() != 2 || boxes.dtype() != images.dtype() || !facts.assume_equal(boxes.dim(1), 4))
    refuse("the boxes must be rows of 4 {}, not {}", name_of(images.dtype()), type_of(boxes));
  if (owners.rank() != 1 || !is_integer(owners.dtype()) ||
      !facts.assume_equal(owners.dim(0), boxes.dim(0)))
    refuse("{} does not number an image for each of {} boxes", type_of(owners), boxes.dim(0));
  if (!facts.assume_at_most(1, min(how.rows, how.columns)))
    refuse("a box needs at least one bin, not {} by {}", how.rows, how.columns);
  if (how.samples < 0 || how.samples > kMostSamples)
    refuse("the sampling ratio must be from 0 to {}, not {}", kMostSamples, how.samples);
  if (how.samples == 0 && how.takes_maximum) refuse("a maximum needs a sampling ratio above 0");

  return rounded_once(images, [&](const Value& x) {
    const Bins down = bins_along(widen(boxes), 1, how.rows, x.dim(2), how);
    const Bins across = bins_along(widen(boxes), 0, how.columns, x.dim(3), how);
    return how.samples > 0 ? by_gathering(x, from_front_only(owners), down, across, how)
                           : by_products(x, from_front_only(owners), down, across);
  });
}

}  // namespace braze
