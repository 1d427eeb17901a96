// Attention whose scores and weights pass through graphs of the model's own.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/attention.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

/// The graph in the attribute `name`, which works in `dtype`; or nothing if there is none.
std::function<Value(const Value&)> modifier(Call& call, std::string_view name, DType dtype) {
  if (call.find<Subgraph>(name) == nullptr) return {};
  return [&call, name, dtype](const Value& x) {
    const std::vector<Value> results = call.subgraph(name, {cast(x, dtype)});
    if (results.size() != 1 || results[0].dtype() != dtype)
      refuse("{} must have one output, of {}", name, name_of(dtype));
    require_shape(results[0], x.shape(), fmt::format("the output of {}", name));
    return cast(reshape(results[0], x.shape()), x.dtype());
  };
}

Value flex_attention(Call& call) {
  const Value query = call.input(0);
  const Value key = call.input(1);
  const Value value = call.input(2);
  for (const Value& x : {query, key, value}) {
    if (x.rank() != 4 || !is_float(x.dtype()) || x.dtype() != query.dtype())
      refuse("its inputs must have 4 axes, and one type of float, not {}", type_of(x));
  }
  require_shape(key, {query.dim(0), key.dim(1), key.dim(2), query.dim(3)}, "the key");
  require_shape(value, {query.dim(0), key.dim(1), key.dim(2), value.dim(3)}, "the value");
  const DType precision = call.dtype("softmax_precision").value_or(arithmetic_type(query.dtype()));
  if (!is_float(precision)) refuse("the softmax takes floats, not {}", name_of(precision));

  AttentionOptions options;
  if (const auto* scale = call.find<float>("scale"))
    options.scale = call.builder().real_scalar(DType::F32, *scale);
  options.has_float64_softmax = precision == DType::F64;
  options.edit_scores = modifier(call, "score_mod", precision);
  options.edit_weights = modifier(call, "prob_mod", precision);
  return cast(attention(query, key, value, options).result, query.dtype());
}

constexpr Operator kOperators[] = {{"FlexAttention", flex_attention}};

}  // namespace

std::span<const Operator> flex_operators() { return kOperators; }

}  // namespace braze::onnx
