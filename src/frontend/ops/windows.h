#pragma once

// Sliding windows. A window of n axes slides over the last n axes of a tensor. A *tap* is one
// element of a window.

#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// Tap `t` of window `w` is the element at `w * stride + t * dilation - before`.
struct WindowAxis {
  /// The number of taps in a window.
  Index size;
  /// The number of windows. Frameworks differ in how they round it, so the caller gives it.
  Index count;
  Index stride = 1;
  Index dilation = 1;
  /// The padding at each end. Every window must end within it.
  Index before = 0;
  Index after = 0;
};
using Window = std::vector<WindowAxis>;

inline int rank_of(const Window& window) { return static_cast<int>(window.size()); }

/// The number of elements from a window's first tap to its last.
Index span_of(const WindowAxis& along);
/// The number of elements that all the windows together span, padding included.
Index reach_of(const WindowAxis& along);
/// How far the last window reaches beyond the end of `length` elements.
Index overhang(const WindowAxis& along, const Index& length);
/// Sets the count and the padding for "SAME" mode: one window for each stride of `length`. If the
/// padding is odd, its extra element goes at the end if `odd_after`, and otherwise at the start.
void pad_to_cover(WindowAxis& along, const Index& length, bool odd_after);
/// How many windows fit in `length` and its padding. At least one must fit. Under `ceil_mode` the
/// last window may reach beyond the padding, but it starts before the end of `length`.
Index window_count(const Value& like, const WindowAxis& along, const Index& length, bool ceil_mode);

/// `shape`, and then one field of each of the window's axes.
Shape extended(Shape shape, const Window& window, Index WindowAxis::* field);
/// The sizes of the axes of `x` that `window` slides over.
Shape lengths_of(const Value& x, const Window& window);
/// `x` with the window's padding, on the axes from `first` on.
Value padded(const Value& x, int first, const Window& window, const Operand& fill);

/// `[..., *lengths]` as `[..., *sizes, *counts]`, with `fill` for padding.
Value windows(const Value& x, const Window& window, const Operand& fill);
/// The gradient of `windows`: each element of `[..., *lengths]` is the sum of the taps on it.
Value overlap_add(const Value& taps, const Window& window, const Shape& lengths);
/// `overlap_add` of `[batch, channels * taps, windows]`, which is known as col2im or fold.
Value columns_to_image(const Value& columns, const Window& window, const Shape& lengths);

}  // namespace braze
