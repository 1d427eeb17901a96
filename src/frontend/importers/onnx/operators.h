#pragma once

// ONNX's operators. Each reads its inputs and attributes, and calls the library in frontend/ops.
// docs/contributing.md says how to add one.

#include <algorithm>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/importers/onnx/call.h"
#include "ir/diagnostics.h"

namespace braze::onnx {

struct Operator {
  std::string_view name;
  /// Gives the only output, or the leading ones in order.
  std::variant<Value (*)(Call&), std::vector<Value> (*)(Call&), Data (*)(Call&)> formula;

  Data apply(Call& call) const;
};

struct Family {
  std::string_view title;
  std::span<const Operator> (*operators)();
  /// Empty for the standard operators.
  std::string_view domain = {};
};

std::span<const Family> families();
/// The operator of this domain and name, or null.
const Operator* find_operator(std::string_view domain, std::string_view name);

std::span<const Operator> elementwise_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> window_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> control_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> random_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> region_operators();
std::span<const Operator> bit_operators();
std::span<const Operator> flex_operators();
std::span<const Operator> optimizer_operators();
std::span<const Operator> tabular_operators();
std::span<const Operator> microsoft_operators();
std::span<const Operator> encoder_operators();
std::span<const Operator> decoder_operators();
std::span<const Operator> qlinear_operators();
std::span<const Operator> block_operators();

// What several families share.

template <typename T>
Tensor vector_of(DType dtype, const std::vector<T>& elements) {
  const Tensor tensor(dtype, {std::ssize(elements)});
  std::ranges::copy(elements, tensor.elements<T>().begin());
  return tensor;
}

template <Value (*Function)(const Value&)>
Value unary(Call& call) {
  return Function(call.input(0));
}

/// As `Call::find`, but refuses a node that lacks the attribute.
template <typename T>
const T& required_attribute(Call& call, std::string_view name) {
  const T* value = call.find<T>(name);
  if (value == nullptr) refuse("attribute '{}' is missing", name);
  return *value;
}

/// The results of the standard operator `name` on the inputs and attributes of `call`.
std::vector<Value> as_standard(Call& call, std::string_view name);

/// Throws unless `x`, which is `what`, has this shape.
void require_shape(const Value& x, const Shape& shape, std::string_view what);

/// The input at `position`, which must have `rank` axes.
Value with_axes(Call& call, int position, int rank);
/// The attribute `name`, which must be from 1 to the largest int32.
int64_t positive_attribute(Call& call, std::string_view name, std::optional<int64_t> fallback = {});

/// `[batch, sequence, features]` as `[batch, heads, sequence, head size]`, and the reverse.
Value split_heads(const Value& x, const Index& heads);
Value join_heads(const Value& x);

/// The input at `position`, which must have one element, without its axes.
Value scalar_input(Call& call, int position);
/// That element as a size, which may be symbolic but must not be negative.
Index size_input(Call& call, int position);
/// That element, which must be a constant integer.
int64_t number_input(Call& call, int position);

/// New uint64 bits for each element of `shape`, which follow from the attribute "seed" if it is
/// there.
Value random_bits_for(Call& call, const Shape& shape);

/// Input 1, with its axes lined up with those of input 0 from `axis` on.
Value aligned_at(Call& call, int axis);

/// The convolution that the attributes of `call` describe. The quantised operators share it.
Value convolve(Call& call, const Value& x, const Value& weight, const std::optional<Value>& bias);

}  // namespace braze::onnx
