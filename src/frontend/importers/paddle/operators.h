#pragma once

// Paddle's operators. Each reads its operands and attributes, and calls the library in
// frontend/ops. docs/contributing.md says how to add one.

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/importers/paddle/call.h"
#include "frontend/ops/movement.h"

namespace braze::paddle {

using Values = std::vector<Value>;

struct Operator {
  /// The name, without its dialect. It also matches the in-place form, which ends in an underscore.
  std::string_view name;
  /// Gives the only result, or the tensors of the leading ones in order, with lists spread out.
  std::variant<Value (*)(Call&), Values (*)(Call&)> formula;
};

struct Family {
  std::string_view title;
  std::span<const Operator> (*operators)();
  std::string_view dialect = "pd_op.";
};

std::span<const Family> families();
/// The operator for a full name such as "pd_op.matmul", or null.
const Operator* find_operator(std::string_view name);

std::span<const Operator> elementwise_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> random_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> window_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> control_operators();
std::span<const Operator> list_operators();

// What several families share.

template <Value (*function)(const Value&)>
Value unary(Call& call) {
  return function(call.input(0));
}

/// Distinct axes of `x`, counted from the front. In Paddle, a scalar has the axes 0 and -1.
std::vector<int> axes_of(const Value& x, const std::vector<int64_t>& axes);
/// Throws unless `x` has from `least` to `most` axes.
Value with_rank(const Value& x, int least, int most = INT32_MAX);
/// Whether the attribute "data_format" puts the channels last.
bool has_channels_last(Call& call);
/// Operand 0 as `[batch, channels, ...]`, whatever its "data_format".
Value channels_first_input(Call& call);
/// `[batch, channels, ...]` in the operation's "data_format".
Value in_data_format(Call& call, const Value& x);
/// `x[start:stop:step]` along `axis`, where a limit of int32 stands for an open end.
Value paddle_slice(const Value& x, int axis, const Index& start, const Index& stop, int64_t step);
inline Value flat(const Value& x) { return merge_axes(x, 0, x.rank()); }

}  // namespace braze::paddle
