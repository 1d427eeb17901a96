#pragma once

// The operations that the compiler knows. Everything else is a formula over these.
//
// Elementwise operands broadcast as in NumPy and must have one dtype: nothing is promoted.
// Integers wrap on overflow. A mistake that shapes or types reveal throws Error at once; what
// depends on run-time sizes is checked when a run starts.

#include <concepts>
#include <cstdint>
#include <variant>
#include <vector>

#include "braze/model.h"

namespace braze {

/// A value, or a number that takes the dtype of the value beside it.
struct Operand : std::variant<Value, double, int64_t> {
  Operand(const Value& value) : variant(value) {}
  Operand(double number) : variant(number) {}
  Operand(std::integral auto number) : variant(static_cast<int64_t>(number)) {}
};

Value operator-(const Value& x);
/// Logical for bool and bitwise for integers, as are `&`, `|` and `^`.
Value operator~(const Value& x);
Value abs(const Value& x);
Value floor(const Value& x);  // braze.ops
Value ceil(const Value& x);   // braze.ops
/// Halves go to the even neighbour.
Value round(const Value& x);    // braze.ops
Value sqrt(const Value& x);     // braze.ops
Value exp(const Value& x);      // braze.ops
Value log(const Value& x);      // braze.ops
Value tanh(const Value& x);     // braze.ops
Value erf(const Value& x);      // braze.ops
Value sigmoid(const Value& x);  // braze.ops
Value sin(const Value& x);      // braze.ops
Value cos(const Value& x);      // braze.ops
/// Floats become integers by truncation. NaN, or a float out of range, gives an unspecified value.
Value cast(const Value& x, DType dtype);

Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
/// Integer division truncates, and fails the run when a divisor is zero.
Value operator/(const Operand& a, const Operand& b);
/// The remainder has the sign of `a`, as in C.
Value operator%(const Operand& a, const Operand& b);
Value pow(const Operand& a, const Operand& b);
/// NaN in either operand gives NaN.
Value minimum(const Operand& a, const Operand& b);  // braze.ops
/// NaN in either operand gives NaN.
Value maximum(const Operand& a, const Operand& b);  // braze.ops
Value operator&(const Operand& a, const Operand& b);
Value operator|(const Operand& a, const Operand& b);
Value operator^(const Operand& a, const Operand& b);
/// A count that is negative, or at least the width, shifts every bit out.
Value operator<<(const Operand& a, const Operand& b);
Value operator>>(const Operand& a, const Operand& b);
Value equal(const Operand& a, const Operand& b);
Value less(const Operand& a, const Operand& b);
Value less_equal(const Operand& a, const Operand& b);
Value where(const Value& condition, const Operand& if_true, const Operand& if_false);

Value reshape(const Value& x, const Shape& shape);
/// Axis `i` of the result is axis `order[i]` of `x`.
Value transpose(const Value& x, const std::vector<int>& order);
Value broadcast_to(const Value& x, const Shape& shape);
/// `count` elements along `axis`, the first at `start`, `step` apart. All must exist.
Value slice(const Value& x, int axis, const Dim& start, const Dim& count, int64_t step = 1);
Value concat(const std::vector<Value>& parts, int axis);

/// A subscript of `gather`: an integer tensor, or the number of an axis of the result.
using Subscript = std::variant<Value, int>;
/// `result[p] = x[s0, s1, ...]`, where a tensor subscript is read at `p` (after broadcasting to
/// `shape`) and an axis subscript is `p[axis]`. Negative indices count from the end; an index out
/// of range fails the run.
Value gather(const Value& x, const std::vector<Subscript>& subscripts, const Shape& shape);

enum class ScatterMode : uint8_t { Replace, Add, Multiply, Min, Max };
/// A copy of `x`, with each element of `updates` put where `gather(x, subscripts, updates.shape())`
/// would read it. Updates to the same element are combined in any order; with `Replace`, any one of
/// them wins.
Value scatter(const Value& x, const std::vector<Subscript>& subscripts, const Value& updates,
              ScatterMode mode = ScatterMode::Replace);

/// Each element folds `axis` from its start up to and including its own position.
Value cumulative_sum(const Value& x, int axis);
Value cumulative_prod(const Value& x, int axis);

/// Reduced axes stay, with size 1. No axes means no reduction. An empty axis gives the identity.
Value reduce_sum(const Value& x, const std::vector<int>& axes);
Value reduce_prod(const Value& x, const std::vector<int>& axes);
Value reduce_min(const Value& x, const std::vector<int>& axes);
Value reduce_max(const Value& x, const std::vector<int>& axes);
/// `[batch..., rows..., K]` by `[batch..., K, N]` gives `[batch..., rows..., N]`.
Value dot(const Value& a, const Value& b);

}  // namespace braze
