#include "frontend/importers/onnx/operators.h"

#include <algorithm>

#include "frontend/ops/movement.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// No memory holds so many elements, and arithmetic on their addresses would overflow.
constexpr int64_t kEndlessSize = int64_t{1} << 56;

constexpr Family kFamilies[] = {
    {"Elementwise", elementwise_operators},
    {"Activations", activation_operators},
    {"Sizes and positions", generator_operators},
    {"Movement", movement_operators},
    {"Reductions", reduction_operators},
    {"Layers", layer_operators},
    {"Attention", attention_operators},
    {"Einstein summation", einsum_operators},
    {"Convolution and pooling", window_operators},
    {"Resampling", resize_operators},
    {"Quantisation", quantization_operators},
    {"Recurrent layers", recurrent_operators},
    {"Control flow", control_operators},
    {"Sequences and optionals", sequence_operators},
    {"Selection by data", selection_operators},
    {"Random numbers", random_operators},
    {"Losses", loss_operators},
    {"Regions", region_operators},
    {"Signals", signal_operators},
    {"Bits", bit_operators},
    {"`ai.onnx.ml`", tabular_operators, "ai.onnx.ml"},
    {"`ai.onnx.preview`", flex_operators, "ai.onnx.preview"},
    {"`ai.onnx.preview.training`", optimizer_operators, "ai.onnx.preview.training"},
    {"onnxruntime's `com.microsoft` domain", microsoft_operators, "com.microsoft"},
    {"`com.microsoft`: encoders", encoder_operators, "com.microsoft"},
    {"`com.microsoft`: decoders", decoder_operators, "com.microsoft"},
    {"`com.microsoft`: 8 bits", qlinear_operators, "com.microsoft"},
    {"`com.microsoft`: blocks of weights", block_operators, "com.microsoft"},
};

}  // namespace

Data Operator::apply(Call& call) const {
  const auto as_data = [&](auto* function) {
    auto results = function(call);
    if constexpr (std::is_same_v<decltype(results), Value>) {
      return Data{results};
    } else {
      return Data(results.begin(), results.end());
    }
  };
  return std::visit(as_data, formula);
}

std::span<const Family> families() { return kFamilies; }

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const Family& family : kFamilies) {
    if (family.domain != domain) continue;
    const std::span<const Operator> table = family.operators();
    const auto found = std::ranges::find(table, name, &Operator::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

std::vector<Value> as_standard(Call& call, std::string_view name) {
  return tensors_of(find_operator("", name)->apply(call));
}

void require_shape(const Value& x, const Shape& shape, std::string_view what) {
  const auto are_equal = [&](const Index& a, const Index& b) {
    return Builder::of(x).facts().assume_equal(a, b);
  };
  if (!std::ranges::equal(x.shape(), shape, are_equal))
    refuse("{} must have the shape {}, not {}", what, to_string(shape), to_string(x.shape()));
}

Value with_axes(Call& call, int position, int rank) {
  Value x = call.input(position);
  if (x.rank() != rank)
    refuse("input {} must have {} axes, not {}", position, rank, to_string(x.shape()));
  return x;
}

int64_t positive_attribute(Call& call, std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = call.integer(name, fallback);
  if (value < 1 || value > INT32_MAX)
    refuse("attribute '{}' must be from 1 to {}, not {}", name, INT32_MAX, value);
  return value;
}

Value split_heads(const Value& x, const Index& heads) {
  return swap_axes(grouped(x, 2, heads), 1, 2);
}

Value join_heads(const Value& x) { return merge_axes(swap_axes(x, 1, 2), 2, 4); }

Value scalar_input(Call& call, int position) {
  const Value x = call.input(position);
  if (!call.builder().facts().assume_equal(product(x.shape()), 1))
    refuse("input {} must be a scalar, not {}", position, type_of(x));
  return reshape(x, {});
}

Index size_input(Call& call, int position) {
  scalar_input(call, position);
  const Index size = call.sizes(position).front();
  if (!call.builder().facts().assume(size, fmt::format("{} to be at least 0", size)))
    refuse("input {} must be at least 0, not {}", position, size);
  if (prove_at_most(kEndlessSize, size))
    refuse("input {} is too large to be a size: {}", position, size);
  return call.builder().facts().resolve(size);
}

int64_t number_input(Call& call, int position) {
  scalar_input(call, position);
  return call.numbers(position).front();
}

Value aligned_at(Call& call, int axis) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (product(b.shape()) == 1) return reshape(b, {});
  if (axis + b.rank() > a.rank())
    refuse("{} does not fit {} at axis {}", to_string(b.shape()), to_string(a.shape()), axis);
  return broadcast_to(append_axes(b, a.rank() - axis - b.rank()), a.shape());
}

}  // namespace braze::onnx
