#pragma once

// The composites that importers share beyond the public set of `braze/ops.h`.

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "ir/dtype.h"

namespace braze {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `x` in the type that its arithmetic is done in.
inline Value widen(const Value& x) { return cast(x, arithmetic_type(x.dtype())); }

/// An operator's wide result, as the `dtype` that the operator gives. Unlike `cast`, this rounds to
/// a half only where the result is stored.
inline Value narrow(const Value& x, DType dtype) {
  const Builder::OneOperator scope(Builder::of(x));
  return cast(x, dtype);
}

/// A cast that the model itself wrote, which always rounds.
inline Value explicit_cast(const Value& x, DType dtype) {
  return Builder::of(x).as_written([&] { return cast(x, dtype); });
}

/// `formula(x)` as one operator, which computes halves in float32.
template <typename Formula>
Value rounded_once(const Value& x, Formula formula) {
  const Builder::OneOperator scope(Builder::of(x));
  return cast(formula(widen(x)), x.dtype());
}

// Elementwise.

/// -1, 0 or 1. NaN stays NaN.
Value sign(const Value& x);
/// For floats, the sign bit: it is set in -0, and in some NaNs.
Value is_negative(const Value& x);
Value copy_sign(const Value& magnitude, const Value& sign);
Value is_infinite(const Value& x);
/// `b`, made evidently positive if both are sizes, so that their quotient is one too. A run in
/// which it is 0 is then refused at the start.
Value size_divisor(const Value& a, const Value& b);
/// The remainder with the sign of `b`, as in Python.
Value floor_mod(const Value& a, const Value& b);
/// `log(1 + x)` and `exp(x) - 1`, accurate near zero.
Value log1p(const Value& x);
Value expm1(const Value& x);
Value tan(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value leaky_relu(const Value& x, const Operand& slope);
/// `x` where it is positive, and `alpha * expm1(x)` elsewhere.
Value elu(const Value& x, double alpha);
Value hard_sigmoid(const Value& x, double slope, double offset);

// Primitives that are not public.

/// 64 random bits for each uint64 `counter`: the same ones whenever it and the `key` are the same.
Value random_bits(const Value& counter, const Value& key);

/// One axis of a strided view: each of its `size` steps moves `step` along axis `along` of the
/// source.
struct ViewAxis {
  Index size;
  int along;
  Index step;
};
/// The view with these axes. Steps are not negative, and all that they reach must exist.
Value strided(const Value& x, const std::vector<ViewAxis>& axes);

// Sizes and positions. `like` only says which model to build in.

/// The axes from `first` up to, but not including, `last`.
std::vector<int> axis_range(int first, int last);
/// `axes` counted from the front. Throws if one is out of range or repeated.
std::vector<int> normalize_axes(const std::vector<int>& axes, int rank);
/// A size, as an int64 scalar.
Value size_scalar(const Value& like, const Index& size);
/// The int64 position along `axis`, shaped to broadcast against `x`.
Value positions(const Value& x, int axis);

// Movement.

/// A tensor of the dtype of `like`, each of whose elements is `number`.
Value filled(const Value& like, const Shape& shape, double number);
Value reversed(const Value& x, int axis);
/// Makes one axis of those from `first` up to, but not including, `last`.
Value merge_axes(const Value& x, int first, int last);
/// Reshapes the axes from `first` up to, but not including, `last` into `sizes`.
Value reshape_axes(const Value& x, int first, int last, const Shape& sizes);
/// `x` with `count` more axes of size 1 at the end.
Value append_axes(const Value& x, int count);
/// `size / divisor`, where the division must leave no remainder.
Index exact_quotient(const Value& like, const Index& size, const Index& divisor);
/// `x[start:stop:step]` along `axis`: negative bounds count from the end, and both are clamped.
Value slice_between(const Value& x, int axis, const Index& start, const Index& stop,
                    int64_t step = 1);

/// Where padding comes from, shown for two more elements after `a b c`.
enum class Border : uint8_t {
  Edge,     ///< c c
  Reflect,  ///< b a
  Wrap,     ///< a b
};
Value pad(const Value& x, int axis, const Dim& before, const Dim& after, Border border);

// Reductions. Reduced axes stay, with size 1.

/// Which of several equal extremes to report.
enum class Tie : uint8_t { First, Last };
Value argmax(const Value& x, int axis, Tie tie);
Value argmin(const Value& x, int axis, Tie tie);
/// The int64 positions of the first `count` elements along `axis`, in sorted order. Equal elements
/// keep their order, and NaN is the greatest.
Value first_in_order(const Value& x, int axis, const Index& count, bool descending);
Value log_sum_exp(const Value& x, const std::vector<int>& axes);
/// One distribution over several axes at once.
Value joint_softmax(const Value& x, const std::vector<int>& axes);
Value joint_log_softmax(const Value& x, const std::vector<int>& axes);
/// As `softmax`, but a row that is all -inf gives zeros where that gives NaN.
Value masked_softmax(const Value& x, int axis);
/// A layer norm with its statistics, all in the type that arithmetic on `x` is done in.
struct Normalized {
  Value result;
  Value mean;
  Value variance;
  /// `rsqrt(variance + epsilon)`
  Value scale;
};
Normalized normalized(const Value& x, const std::vector<int>& axes, double epsilon);
/// Normalises `[batch, channels, ...]` over each of `groups` runs of channels.
Value group_norm(const Value& x, const Index& groups, double epsilon);

}  // namespace braze
