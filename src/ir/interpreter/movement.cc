#include "ir/interpreter/movement.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/element.h"

namespace braze::reference {
namespace {

/// Copies a box of `shape` between two layouts. A large box is halved until it fits in the cache.
void copy_box(Sizes shape, const Tensor& source, Layout from, const Tensor& target, Layout to) {
  constexpr int64_t kCachedElements = 4096;
  while (element_count(shape) > kCachedElements) {
    const auto axis = std::ranges::max_element(shape) - shape.begin();
    Sizes half = shape;
    half[axis] /= 2;
    copy_box(half, source, from, target, to);
    shape[axis] -= half[axis];
    from.offset += half[axis] * from.strides[axis];
    to.offset += half[axis] * to.strides[axis];
  }
  with_element_type(source.dtype(), [&]<typename T>(T) {
    const auto in = source.elements<T>(), out = target.elements<T>();
    for_each_position(shape, from, to, [=](int64_t i, int64_t j) { out[j] = in[i]; });
  });
}

Tensor copy_view(const Tensor& x, const Layout& view, const Sizes& shape) {
  Tensor result(x.dtype(), shape);
  copy_box(shape, x, view, result, dense_layout(shape));
  return result;
}

int64_t checked_subscript(const Tensor& subscripts, int64_t position, int64_t size) {
  const int64_t index = subscripts.integer(position);
  const bool from_end = index < 0 && is_signed(subscripts.dtype());
  const int64_t subscript = from_end ? index + size : index;
  if (subscript < 0 || subscript >= size)
    refuse("index {} is out of range for an axis of size {}", index, size);
  return subscript;
}

}  // namespace

Tensor reshape(const Tensor& x, const Sizes& shape) {
  Tensor result(x.dtype(), shape);
  if (result.size() != x.size())
    refuse("cannot reshape {} elements to {}", x.size(), result.size());
  std::ranges::copy(x.bytes(), result.bytes().begin());
  return result;
}

Tensor transpose(const Tensor& x, const std::vector<int>& axes, const Sizes& shape) {
  const Layout dense = dense_layout(x.shape());
  Layout view;
  for (const int axis : axes) view.strides.push_back(dense.strides[axis]);
  return copy_view(x, view, shape);
}

Tensor broadcast(const Tensor& x, const Sizes& shape) {
  return copy_view(x, dense_layout(x.shape()), shape);
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t step, const Sizes& shape) {
  if (element_count(shape) == 0) return {x.dtype(), shape};
  Layout view = dense_layout(x.shape());
  view.offset = start * view.strides[axis];
  // A step that is never taken may be too large to multiply.
  if (shape[axis] > 1) view.strides[axis] *= step;
  return copy_view(x, view, shape);
}

Tensor strided(const Tensor& x, const std::vector<int>& axes, const Sizes& steps,
               const Sizes& shape) {
  if (element_count(shape) == 0) return {x.dtype(), shape};
  const Layout dense = dense_layout(x.shape());
  Layout view;
  // As in a slice, a step that is never taken may be too large to multiply.
  for (size_t i = 0; i < axes.size(); ++i)
    view.strides.push_back(shape[i] > 1 ? dense.strides[axes[i]] * steps[i] : 0);
  return copy_view(x, view, shape);
}

Tensor concat(std::span<const Tensor> parts, int axis, const Sizes& shape) {
  Tensor result(parts.front().dtype(), shape);
  Layout place = dense_layout(shape);
  for (const Tensor& part : parts) {
    copy_box(part.shape(), part, dense_layout(part.shape()), result, place);
    place.offset += part.shape()[axis] * place.strides[axis];
  }
  return result;
}

Sizes indexed_places(const Sizes& source, const std::vector<int>& axes,
                     std::span<const Tensor> subscripts, const Sizes& shape) {
  const Sizes strides = dense_layout(source).strides;
  Layout view{Sizes(shape.size())};
  std::vector<size_t> indexed_axes;
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d] < 0) {
      indexed_axes.push_back(d);
    } else {
      view.strides[axes[d]] += strides[d];
    }
  }
  Sizes places(element_count(shape));
  for_each_position(shape, view, dense_layout(shape), [&](int64_t place, int64_t position) {
    for (size_t k = 0; k < indexed_axes.size(); ++k) {
      const size_t d = indexed_axes[k];
      place += checked_subscript(subscripts[k], position, source[d]) * strides[d];
    }
    places[position] = place;
  });
  return places;
}

Tensor gather(const Tensor& x, const Sizes& places, const Sizes& shape) {
  Tensor result(x.dtype(), shape);
  const int64_t width = size_of(x.dtype());
  for (int64_t i = 0; i < result.size(); ++i)
    std::copy_n(&x.bytes()[places[i] * width], width, &result.bytes()[i * width]);
  return result;
}

}  // namespace braze::reference
