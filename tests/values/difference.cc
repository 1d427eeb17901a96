#include "values/difference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/dtype.h"

namespace braze::test {
namespace {

std::string element(const Tensor& tensor, int64_t position) {
  return is_float(tensor.dtype()) ? fmt::to_string(tensor.real(position))
                                  : fmt::to_string(tensor.integer(position));
}

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (std::isfinite(tensor.real(i))) largest = std::max(largest, std::abs(tensor.real(i)));
  }
  return largest;
}

}  // namespace

std::string type_of(const Tensor& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.dtype()), fmt::join(tensor.shape(), ", "));
}

std::string first_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (type_of(actual) != type_of(expected)) {
    return fmt::format("is {}, not {}", type_of(actual), type_of(expected));
  }
  const double slack = tolerance.absolute + tolerance.relative * largest_finite(expected);
  const auto is_close = [&](int64_t i) {
    if (!is_float(expected.dtype())) return actual.integer(i) == expected.integer(i);
    const double got = actual.real(i), wanted = expected.real(i);
    if (std::isnan(wanted)) return std::isnan(got);
    if (got == wanted || std::isinf(wanted)) return got == wanted;
    return std::abs(got - wanted) <= slack + tolerance.ulps * ulp(expected.dtype(), wanted);
  };
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (is_close(i)) continue;
    return fmt::format("has {}, not {}, at element {} of {}", element(actual, i),
                       element(expected, i), i, type_of(expected));
  }
  return {};
}

}  // namespace braze::test
