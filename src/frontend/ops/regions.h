#pragma once

// Pooling over boxes whose corners are data, which is known as RoIAlign.

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

struct RegionPooling {
  /// The grid of bins that each box is cut into.
  Index rows;
  Index columns;
  /// How many points a bin samples along each axis. With 0, it is the bin's size, rounded up.
  int64_t samples = 0;
  /// The images' pixels for each unit of a box's coordinates.
  double scale = 1;
  /// Whether a pixel's centre is at a half. Otherwise a box is at least one pixel wide and high.
  bool has_half_pixels = true;
  /// Whether a bin gives the greatest weighted pixel of any of its points, and not their mean.
  bool takes_maximum = false;
};

/// `images` is `[batch, channels, height, width]`. Each row of `boxes` is `x1, y1, x2, y2`, and
/// lies on the image that `owners` numbers. The result is `[boxes, channels, rows, columns]`.
Value pooled_regions(const Value& images, const Value& boxes, const Value& owners,
                     const RegionPooling& how);

}  // namespace braze
