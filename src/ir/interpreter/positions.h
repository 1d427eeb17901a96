#pragma once

// Walking the positions of a tensor whose shape is known.

#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace braze::reference {

using Sizes = std::vector<int64_t>;

inline int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

/// Where each position lies among a tensor's elements: at `offset + sum(position * strides)`.
struct Layout {
  Sizes strides;
  int64_t offset = 0;
};

/// The row-major layout of `shape`. Axes of size 1 get a stride of 0, so the layout also serves any
/// shape that `shape` broadcasts to.
inline Layout dense_layout(const Sizes& shape) {
  Layout layout{Sizes(shape.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    layout.strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return layout;
}

/// Calls `visit(i, j)` with the offsets under `a` and `b` of each position in `shape`, row-major.
template <typename Visit>
void for_each_position(const Sizes& shape, const Layout& a, const Layout& b, Visit visit) {
  if (element_count(shape) == 0) return;
  const auto walk = [&](const auto& self, size_t axis, int64_t i, int64_t j) -> void {
    const int64_t size = shape[axis], a_step = a.strides[axis], b_step = b.strides[axis];
    if (axis + 1 == shape.size()) {
      for (int64_t p = 0; p < size; ++p) visit(i + p * a_step, j + p * b_step);
    } else {
      for (int64_t p = 0; p < size; ++p) self(self, axis + 1, i + p * a_step, j + p * b_step);
    }
  };
  shape.empty() ? visit(a.offset, b.offset) : walk(walk, 0, a.offset, b.offset);
}

}  // namespace braze::reference
