#include "driver/difference.h"

#include <algorithm>
#include <cmath>

#include "ir/dtype.h"

namespace braze {

double relative_error(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return INFINITY;
  double largest = 0;
  double difference = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    const double x = got.real(i);
    const double y = want.real(i);
    if (std::isfinite(y)) largest = std::max(largest, std::abs(y));
    if (!is_float(got.dtype())) {
      if (got.integer(i) != want.integer(i))
        difference = std::max({difference, std::abs(x - y), 1.0});
    } else if (std::isfinite(x) && std::isfinite(y)) {
      difference = std::max(difference, std::abs(x - y));
    } else if (x != round_to(got.dtype(), y) && !(std::isnan(x) && std::isnan(y))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : difference / largest;
}

double tolerance_of(DType dtype) {
  if (dtype == DType::F64) return 1e-11;
  if (dtype == DType::F32) return 1e-4;
  if (dtype == DType::F16) return 1e-2;
  return dtype == DType::BF16 ? 8e-2 : 0;
}

}  // namespace braze
