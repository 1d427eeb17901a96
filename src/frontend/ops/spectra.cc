#include "frontend/ops/spectra.h"

#include <numbers>

#include "frontend/builder/builder.h"
#include "frontend/ops/math.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/resampling.h"

namespace braze {

Value cosine_window(const Value& like, const Index& size, const std::vector<double>& coefficients,
                    bool is_periodic) {
  const Value angle = cast(Builder::of(like).iota(size), DType::F64) * (2 * std::numbers::pi) /
                      real_size(like, is_periodic ? size : size - 1);
  Value window = filled(angle, {size}, coefficients.at(0));
  for (int i = 1; i < std::ssize(coefficients); ++i)
    window = window + cos(angle * i) * (i % 2 == 0 ? coefficients[i] : -coefficients[i]);
  return window;
}

Value mel_weights(const Index& bands, const Index& length, const Value& rate, const Value& lowest,
                  const Value& highest) {
  // The mel scale is a multiple of log(1 + f / 700).
  constexpr double kCorner = 700;
  const auto counting = [&](const Index& count) {
    return cast(Builder::of(rate).iota(count), DType::F64);
  };
  const Value first = log1p(cast(lowest, DType::F64) / kCorner);
  const Value last = log1p(cast(highest, DType::F64) / kCorner);
  const Value hertz =
      kCorner * expm1(first + counting(bands + 2) * ((last - first) / real_size(rate, bands + 2)));
  const Value corners = floor(real_size(rate, length + 1) * hertz / cast(rate, DType::F64));

  const Value left = slice(corners, 0, 0, bands);
  const Value peak = slice(corners, 0, 1, bands);
  const Value right = slice(corners, 0, 2, bands);
  const Value at = append_axes(counting(length / 2 + 1), 1);
  const Value side =
      where(less(at, peak), (at - left) / (peak - left), (right - at) / (right - peak));
  return where(equal(at, peak), 1, where(less(left, at) & less(at, right), side, 0));
}

}  // namespace braze
