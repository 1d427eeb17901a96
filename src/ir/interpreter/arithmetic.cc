#include "ir/interpreter/arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "ir/diagnostics.h"
#include "ir/element.h"
#include "ir/interruption.h"

namespace braze::reference {
namespace {

DType wide_type(DType dtype) {
  if (is_float(dtype)) return DType::F64;
  return is_signed(dtype) ? DType::I64 : DType::U64;
}

Tensor widen(const Tensor& x) { return cast(x, wide_type(x.dtype())); }

/// Calls `function` with a value of the type that stores `wide_type(dtype)`.
template <typename Function>
void with_wide_type(DType dtype, Function function) {
  if (is_float(dtype)) return function(double{});
  return is_signed(dtype) ? function(int64_t{}) : function(uint64_t{});
}

/// Applies `op` to one pair of `dtype` values, which arrive widened. A unary op ignores `b`.
double compute(Op op, DType dtype, double a, double b) {
  switch (op) {
    case Op::Neg:
      return -a;
    case Op::Abs:
      return std::abs(a);
    case Op::Floor:
      return std::floor(a);
    case Op::Ceil:
      return std::ceil(a);
    case Op::Round:
      return std::nearbyint(a);
    case Op::Sqrt:
      return std::sqrt(a);
    case Op::Exp:
      return std::exp(a);
    case Op::Log:
      return std::log(a);
    case Op::Tanh:
      return std::tanh(a);
    case Op::Erf:
      return std::erf(a);
    case Op::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::Sin:
      return std::sin(a);
    case Op::Cos:
      return std::cos(a);
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return a / b;
    case Op::Rem:
      return std::fmod(a, b);
    case Op::Pow:
      return std::pow(a, b);
    case Op::Min:
      return std::isnan(a) || a < b ? a : b;
    case Op::Max:
      return std::isnan(a) || a > b ? a : b;
    case Op::Eq:
      return a == b ? 1 : 0;
    case Op::Lt:
      return a < b ? 1 : 0;
    case Op::Le:
      return a <= b ? 1 : 0;
    case Op::Not:
    case Op::Cast:
    case Op::Bitcast:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
    case Op::Random:
    case Op::Select:
    case Op::Fma:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("cannot interpret {} on {}", info(op).name, name_of(dtype));
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

uint64_t threefry(uint64_t counter, uint64_t key) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto low = static_cast<uint32_t>(key), high = static_cast<uint32_t>(key >> 32);
  const std::array<uint32_t, 3> keys = {low, high, low ^ high ^ 0x1BD11BDA};
  uint32_t a = static_cast<uint32_t>(counter) + low,
           b = static_cast<uint32_t>(counter >> 32) + high;
  for (uint32_t round = 1; round <= 20; ++round) {
    a += b;
    b = std::rotl(b, kRotations[(round - 1) % 8]) ^ a;
    if (round % 4 != 0) continue;
    a += keys[round / 4 % 3];
    b += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return uint64_t{b} << 32 | a;
}

template <std::integral T>
T compute(Op op, DType dtype, T a, T b) {
  // Unsigned arithmetic wraps, where signed overflow would be undefined.
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  const auto is_negative = [](T value) { return std::cmp_less(value, 0); };
  const auto shifts_all_out = [&] { return std::cmp_greater_equal(y, 8 * size_of(dtype)); };
  if ((op == Op::Div || op == Op::Rem) && b == 0) refuse("integer division by zero");
  switch (op) {
    case Op::Neg:
      return -x;
    case Op::Not:
      return dtype == DType::Bool ? x ^ 1 : ~x;
    case Op::Abs:
      return is_negative(a) ? -x : x;
    case Op::Add:
      return x + y;
    case Op::Sub:
      return x - y;
    case Op::Mul:
      return x * y;
    case Op::Div:
      return std::cmp_equal(b, -1) ? -x : a / b;
    case Op::Rem:
      return std::cmp_equal(b, -1) ? 0 : a % b;
    case Op::Pow:
      return is_negative(b) && a != 1 && std::cmp_not_equal(a, -1) ? 0 : power(x, y);
    case Op::Min:
      return std::min(a, b);
    case Op::Max:
      return std::max(a, b);
    case Op::Random:
      return threefry(x, y);
    case Op::And:
      return x & y;
    case Op::Or:
      return x | y;
    case Op::Xor:
      return x ^ y;
    case Op::Shl:
      return shifts_all_out() ? 0 : x << y;
    case Op::Shr:
      return shifts_all_out() ? (is_negative(a) ? -1 : 0) : a >> y;
    case Op::Eq:
      return a == b;
    case Op::Lt:
      return a < b;
    case Op::Le:
      return a <= b;
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sqrt:
    BRAZE_CASES(BRAZE_TRANSCENDENTAL_OPS)
    case Op::Cast:
    case Op::Bitcast:
    case Op::Select:
    case Op::Fma:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("cannot interpret {} on {}", info(op).name, name_of(dtype));
}

template <typename T>
T identity(Op combiner, DType dtype) {
  if (combiner == Op::Add) return 0;
  if (combiner == Op::Mul) return 1;
  if constexpr (std::floating_point<T>) {
    return (combiner == Op::Min ? 1 : -1) * std::numeric_limits<T>::infinity();
  } else {
    return combiner == Op::Min ? highest_integer(dtype) : lowest_integer(dtype);
  }
}

Tensor choose(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  const Tensor a = widen(if_true), b = widen(if_false);
  Tensor result(a.dtype(), a.shape());
  const auto flags = condition.elements<uint8_t>();
  const auto x = a.elements<uint64_t>(), y = b.elements<uint64_t>();
  const auto out = result.elements<uint64_t>();
  for (size_t i = 0; i < out.size(); ++i) out[i] = flags[i] != 0 ? x[i] : y[i];
  return result;
}

/// Adds `a` times `b` to `out`, for each of `batches` consecutive matrices.
template <typename T>
void multiply_matrices(const T* a, const T* b, T* out, int64_t batches, int64_t rows, int64_t depth,
                       int64_t columns) {
  for (int64_t batch = 0; batch < batches; ++batch, b += depth * columns) {
    for (int64_t i = 0; i < rows; ++i, a += depth, out += columns) {
      poll_interruption();
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = a[k];
        for (int64_t j = 0; j < columns; ++j) out[j] += factor * b[k * columns + j];
      }
    }
  }
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Tensor result(dtype, x.shape());
  with_element_type(x.dtype(), [&]<typename From>(From) {
    with_element_type(dtype, [&]<typename To>(To) {
      const auto in = x.elements<From>();
      const auto out = result.elements<To>();
      for (size_t i = 0; i < out.size(); ++i) out[i] = cast_element<To>(in[i]);
    });
  });
  return result;
}

Tensor bits_of(const Tensor& x, DType dtype) {
  const Tensor source =
      is_float(dtype) ? x : cast(x, dtype == DType::I32 ? DType::F32 : DType::F64);
  Tensor result(dtype, x.shape());
  std::ranges::copy(source.bytes(), result.bytes().begin());
  return result;
}

Tensor elementwise(Op op, std::span<const Tensor> operands) {
  if (op == Op::Select) return choose(operands[0], operands[1], operands[2]);
  const DType dtype = operands[0].dtype();
  const Tensor a = widen(operands[0]), b = operands.size() > 1 ? widen(operands[1]) : a;
  Tensor result(a.dtype(), a.shape());
  with_wide_type(dtype, [&]<typename T>(T) {
    const auto x = a.elements<T>(), y = b.elements<T>(), out = result.elements<T>();
    for (size_t i = 0; i < out.size(); ++i) out[i] = compute(op, dtype, x[i], y[i]);
  });
  return result;
}

Tensor reduce(Op combiner, const Tensor& x, const Sizes& shape) {
  const Tensor wide = widen(x);
  Tensor result(wide.dtype(), shape);
  with_wide_type(x.dtype(), [&]<typename T>(T) {
    const auto in = wide.elements<T>(), out = result.elements<T>();
    std::ranges::fill(out, identity<T>(combiner, x.dtype()));
    for_each_position(
        x.shape(), dense_layout(x.shape()), dense_layout(shape),
        [&](int64_t i, int64_t j) { out[j] = compute(combiner, x.dtype(), out[j], in[i]); });
  });
  return result;
}

Tensor scan(Op combiner, const Tensor& x, int axis) {
  const Tensor wide = widen(x);
  Tensor result(wide.dtype(), x.shape());
  const int64_t stride = element_count(std::span(x.shape()).subspan(axis + 1));
  with_wide_type(x.dtype(), [&]<typename T>(T) {
    const auto in = wide.elements<T>(), out = result.elements<T>();
    for (int64_t i = 0; i < x.size(); ++i) {
      const bool is_first = i / stride % x.shape()[axis] == 0;
      out[i] = compute(combiner, x.dtype(),
                       is_first ? identity<T>(combiner, x.dtype()) : out[i - stride], in[i]);
    }
  });
  return result;
}

Tensor sorted_places(const Tensor& keys) {
  const Tensor wide = widen(keys);
  Tensor result(DType::U64, keys.shape());
  const int64_t length = keys.shape().back();
  for (int64_t start = 0; start < keys.size(); start += length) {
    const auto row = wide.elements<uint64_t>().subspan(start, length);
    const auto places = result.elements<uint64_t>().subspan(start, length);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::sort(places, {}, [&](uint64_t place) { return std::pair(row[place], place); });
  }
  return result;
}

Tensor scatter(Op combiner, const Tensor& x, const Sizes& places, const Tensor& updates) {
  const Tensor wide = widen(x), wide_updates = widen(updates);
  Tensor result(wide.dtype(), x.shape());
  std::ranges::copy(wide.bytes(), result.bytes().begin());
  with_wide_type(x.dtype(), [&]<typename T>(T) {
    const auto in = wide_updates.elements<T>(), out = result.elements<T>();
    for (size_t i = 0; i < places.size(); ++i) {
      out[places[i]] =
          combiner == kReplace ? in[i] : compute(combiner, x.dtype(), out[places[i]], in[i]);
    }
  });
  return result;
}

Tensor dot(const Tensor& a, const Tensor& b, int depth_rank, const Sizes& shape) {
  const Tensor left = widen(a), right = widen(b);
  Tensor result(left.dtype(), shape);
  if (result.size() == 0) return result;
  const int64_t batches = element_count(std::span(shape).first(b.shape().size() - depth_rank - 1));
  const int64_t depth = element_count(std::span(a.shape()).last(depth_rank));
  const int64_t columns = shape.back();
  const int64_t rows = result.size() / batches / columns;
  const auto multiply = [&]<typename T>(T) {
    multiply_matrices(left.elements<T>().data(), right.elements<T>().data(),
                      result.elements<T>().data(), batches, rows, depth, columns);
  };
  is_float(a.dtype()) ? multiply(double{}) : multiply(uint64_t{});
  return result;
}

}  // namespace braze::reference
