#include "frontend/ops/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "frontend/builder/builder.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// The constant vector of the elements of `source` at `places`.
Value picked(Builder& builder, const Tensor& source, const std::vector<int64_t>& places) {
  const Tensor result(source.dtype(), {std::ssize(places)});
  const int size = size_of(source.dtype());
  auto to = result.bytes().begin();
  for (const int64_t place : places)
    to = std::ranges::copy(source.bytes().subspan(place * size, size), to).out;
  return builder.constant(result);
}

/// A binary search of the rising `keys`: the position of the last that is at most `x`, or else 0.
Value last_at_most(const Value& keys, int64_t count, const Value& x) {
  Value position = broadcast_to(Builder::of(x).integer_scalar(DType::I32, 0), x.shape());
  for (auto step = std::bit_floor(static_cast<uint64_t>(count - 1)); step > 0; step /= 2) {
    const Value further = minimum(position + step, count - 1);
    position = where(less_equal(take(keys, further, 0), x), further, position);
  }
  return position;
}

}  // namespace

Value mapped(const Value& x, const Tensor& keys, const Tensor& values, const Tensor& fallback) {
  if (keys.dtype() != x.dtype() || !(is_float(x.dtype()) || is_signed(x.dtype())))
    refuse("keys of {} cannot map {}", name_of(keys.dtype()), type_of(x));
  if (keys.size() != values.size())
    refuse("it has {} keys, but {} values", keys.size(), values.size());
  if (fallback.size() != 1 || fallback.dtype() != values.dtype())
    refuse("the default must be one {}", name_of(values.dtype()));

  Builder& builder = Builder::of(x);
  Value unmatched = broadcast_to(reshape(builder.constant(fallback), {}), x.shape());
  std::vector<int64_t> order;
  std::vector<int64_t> last_nan;
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (std::isnan(keys.real(i))) {
      last_nan = {i};
    } else {
      order.push_back(i);
    }
  }
  if (!last_nan.empty())
    unmatched = where(is_nan(x), reshape(picked(builder, values, last_nan), {}), unmatched);
  if (order.empty()) return unmatched;

  std::ranges::sort(order, {}, [&](int64_t i) {
    // A double cannot tell large integers apart.
    return std::tuple(keys.real(i), is_float(keys.dtype()) ? 0 : keys.integer(i), i);
  });
  const Value rising = picked(builder, keys, order);
  const Value position = last_at_most(rising, std::ssize(order), x);
  return where(equal(take(rising, position, 0), x),
               take(picked(builder, values, order), position, 0), unmatched);
}

}  // namespace braze
