#pragma once

// Composite operations: each is a short formula over `braze/primitives.h`, whose rules apply here.
//
// Given float16 or bfloat16, activations, means, softmaxes and norms compute in float32 and round
// once, at the end.
//
// Python's `braze.ops` is derived from the declarations that are marked with its name.

#include <functional>
#include <vector>

#include "braze/primitives.h"

namespace braze {

Value not_equal(const Operand& a, const Operand& b);
Value greater(const Operand& a, const Operand& b);
Value greater_equal(const Operand& a, const Operand& b);
Value is_nan(const Value& x);  // braze.ops.isnan
/// Gives `high` wherever `low` exceeds it.
Value clamp(const Value& x, const Operand& low, const Operand& high);  // braze.ops.clip
Value rsqrt(const Value& x);                                           // braze.ops

Value relu(const Value& x);  // braze.ops
Value silu(const Value& x);  // braze.ops
/// The exact form, with `erf`.
Value gelu(const Value& x);  // braze.ops
/// The approximation with `tanh` that GPT-2 uses.
Value gelu_tanh(const Value& x);  // braze.ops
Value softplus(const Value& x);   // braze.ops

/// Removes `axes`, whose sizes must be 1.
Value squeeze(const Value& x, const std::vector<int>& axes);
/// Inserts axes of size 1, which become `axes` of the result.
Value unsqueeze(const Value& x, const std::vector<int>& axes);
Value swap_axes(const Value& x, int a, int b);
/// Consecutive pieces along `axis`, whose `sizes` must add up to the whole.
std::vector<Value> split(const Value& x, int axis, const std::vector<Dim>& sizes);
/// Lengthens `axis` at both ends with the scalar `fill`. A negative amount crops.
Value pad(const Value& x, int axis, const Dim& before, const Dim& after, const Operand& fill = 0);
/// The whole of `x`, `repeats[i]` times along axis `i`.
Value tile(const Value& x, const std::vector<Dim>& repeats);
/// NumPy's `take`: the axes of `indices` replace `axis`. An embedding is `take(table, ids, 0)`.
Value take(const Value& x, const Value& indices, int axis);
/// PyTorch's `gather`: the result has the shape of `indices`, which give the subscript on `axis`.
Value take_along_axis(const Value& x, const Value& indices, int axis);
/// The int64 vector 0, 1, ... `length - 1`.
Value arange(const Model& model, const Dim& length);

/// Reduced axes stay, with size 1, here and in `variance`, `argmax` and `argmin`.
Value mean(const Value& x, const std::vector<int>& axes);
/// Divides by the count, with no correction.
Value variance(const Value& x, const std::vector<int>& axes);
/// The int64 position of the first extreme element, or of the first NaN if there is one.
Value argmax(const Value& x, int axis);
Value argmin(const Value& x, int axis);

Value softmax(const Value& x, int axis = -1);      // braze.ops
Value log_softmax(const Value& x, int axis = -1);  // braze.ops
/// Zero mean and unit variance over `axes`. A scale and a bias are `* gamma + beta`.
Value layer_norm(const Value& x, const std::vector<int>& axes, double epsilon = 1e-5);
/// Unit root mean square over `axes`.
Value rms_norm(const Value& x, const std::vector<int>& axes, double epsilon = 1e-5);

/// NumPy's `matmul`: leading axes broadcast, and a vector is a row or a column as its side needs.
Value matmul(const Value& a, const Value& b);

// Branches and loops. The functions that they take are called while the model is built, and may use
// any earlier value. A value that such a function makes can leave it only by being returned.

using Branch = std::function<std::vector<Value>()>;
/// The results of the branch that the one bool in `condition` picks. A run computes only that
/// branch. The two must agree in dtypes and ranks, and may differ in sizes.
std::vector<Value> cond(const Value& condition, const Branch& if_true, const Branch& if_false);
/// Replaces the values, which start as `initial`, by `body` of them, as long as `condition` of them
/// is true. Their sizes may change from step to step. Each function may be called several times.
std::vector<Value> while_loop(
    const std::function<Value(const std::vector<Value>&)>& condition,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& body,
    const std::vector<Value>& initial);

}  // namespace braze
