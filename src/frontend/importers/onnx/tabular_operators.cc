// The `ai.onnx.ml` domain's operators on tables of numbers, whose last axis holds the features.

#include <algorithm>
#include <cmath>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/lookup.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

/// A list of floats or of integers.
template <typename T>
std::optional<Tensor> list_of(Call& call, std::string_view name) {
  const auto* list = call.find<std::vector<T>>(name);
  if (list == nullptr) return std::nullopt;
  Tensor tensor(std::is_floating_point_v<T> ? DType::F32 : DType::I64, {std::ssize(*list)});
  std::ranges::copy(*list, tensor.elements<T>().begin());
  return tensor;
}

template <typename T>
Value required_list(Call& call, std::string_view name) {
  const auto list = list_of<T>(call, name);
  if (!list) refuse("attribute '{}' is missing", name);
  return call.builder().constant(*list);
}

/// A list with one number for all the features of `x`, or one for each.
template <typename T>
Value per_feature(Call& call, std::string_view name, const Value& x) {
  Value list = cast(required_list<T>(call, name), x.dtype());
  if (list.dim(0) == 1) return reshape(list, {});
  require_shape(list, {x.dim(-1)}, fmt::format("attribute '{}'", name));
  return list;
}

/// Input 0 as float32, unless it is float64.
Value real_input(Call& call) {
  const Value x = call.input(0);
  return x.dtype() == DType::F64 ? x : cast(x, DType::F32);
}

Value scaler(Call& call) {
  const Value x = real_input(call);
  const Value centred = x - per_feature<float>(call, "offset", x);
  return cast(centred * per_feature<float>(call, "scale", x), DType::F32);
}

Value normalizer(Call& call) {
  const Value x = real_input(call);
  if (x.rank() > 2) refuse("the input must have 1 or 2 axes, not {}", to_string(x.shape()));
  const auto norm = call.choice("norm", {"MAX", "L1", "L2"});
  const Value size = norm == "MAX" ? reduce_max(x, {-1}) : p_norm(x, norm == "L1" ? 1 : 2, {-1});
  return cast(x / where(equal(size, 0), 1, size), DType::F32);
}

Value binarizer(Call& call) {
  return cast(greater(real_input(call), call.real("threshold", 0)), call.input(0).dtype());
}

Value imputer(Call& call) {
  const Value x = call.input(0);
  const double missing_real = call.real("replaced_value_float", 0);
  const int64_t missing_integer = call.integer("replaced_value_int64", 0);
  if (!is_float(x.dtype())) {
    return where(equal(cast(x, DType::I64), missing_integer),
                 per_feature<int64_t>(call, "imputed_value_int64s", x), x);
  }
  return where(std::isnan(missing_real) ? is_nan(x) : equal(x, missing_real),
               per_feature<float>(call, "imputed_value_floats", x), x);
}

/// A vector is a table of one row.
Value as_table(const Value& x) { return x.rank() == 1 ? unsqueeze(x, {0}) : x; }

Value feature_extractor(Call& call) {
  const Value x = as_table(call.input(0));
  const Value indices = call.input(1);
  return take(x, from_front_only(merge_axes(indices, 0, indices.rank())), -1);
}

/// `[rows, count]`: each row's products with the `count` vectors of coefficients, plus intercepts.
Value linear_scores(Call& call, const Index& count) {
  const Value x = as_table(real_input(call));
  if (x.rank() != 2) refuse("the input must have 1 or 2 axes, not {}", to_string(x.shape()));
  const Value coefficients = cast(required_list<float>(call, "coefficients"), x.dtype());
  require_shape(coefficients, {count * x.dim(1)}, "attribute 'coefficients'");
  Value scores = matmul(x, swap_axes(reshape(coefficients, {count, x.dim(1)}), 0, 1));
  if (const auto listed = list_of<float>(call, "intercepts")) {
    const Value intercepts = cast(call.builder().constant(*listed), x.dtype());
    require_shape(intercepts, {count}, "attribute 'intercepts'");
    scores = scores + intercepts;
  }
  return scores;
}

Value linear_regressor(Call& call) {
  const int64_t targets = call.integer("targets", 1);
  if (targets < 1) refuse("attribute 'targets' must be at least 1, not {}", targets);
  call.choice("post_transform", {"NONE"});
  return cast(linear_scores(call, targets), DType::F32);
}

std::vector<Value> linear_classifier(Call& call) {
  if (call.find<std::vector<std::string_view>>("classlabels_strings") != nullptr)
    refuse("labels that are strings are not supported");
  call.ignore("multi_class");  // It says only how the model was trained.
  const Value labels = required_list<int64_t>(call, "classlabels_ints");
  if (prove_at_most(labels.dim(0), 1)) refuse("it needs at least 2 labels, not {}", labels.dim(0));
  const Value scores = linear_scores(call, labels.dim(0));
  const auto transform = call.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"});
  const Value transformed = transform == "SOFTMAX"    ? softmax(scores)
                            : transform == "LOGISTIC" ? sigmoid(scores)
                                                      : scores;
  return {take(labels, squeeze(argmax(scores, 1), {1}), 0), cast(transformed, DType::F32)};
}

/// LabelEncoder's "keys" or "values", from whichever attribute has them.
Tensor entries(Call& call, std::string_view kind) {
  if (call.find<std::vector<std::string_view>>(fmt::format("{}_strings", kind)) != nullptr)
    refuse("{} that are strings are not supported", kind);
  if (auto tensor = call.tensor(fmt::format("{}_tensor", kind))) return *tensor;
  if (auto integers = list_of<int64_t>(call, fmt::format("{}_int64s", kind))) return *integers;
  if (auto reals = list_of<float>(call, fmt::format("{}_floats", kind))) return *reals;
  refuse("it has no {}", kind);
}

Value label_encoder(Call& call) {
  const Tensor keys = entries(call, "keys");
  const Tensor values = entries(call, "values");
  call.ignore("default_string");
  const double real = call.real("default_float", -0.0);
  const int64_t integer = call.integer("default_int64", -1);
  Tensor fallback(values.dtype(), {});
  if (is_float(values.dtype())) {
    fallback.set_real(0, real);
  } else {
    fallback.set_integer(0, integer);
  }
  return mapped(call.input(0), keys, values, call.tensor("default_tensor").value_or(fallback));
}

constexpr Operator kOperators[] = {
    {"ArrayFeatureExtractor", feature_extractor},
    {"Binarizer", binarizer},
    {"Imputer", imputer},
    {"LabelEncoder", label_encoder},
    {"LinearClassifier", linear_classifier},
    {"LinearRegressor", linear_regressor},
    {"Normalizer", normalizer},
    {"Scaler", scaler},
};

}  // namespace

std::span<const Operator> tabular_operators() { return kOperators; }

}  // namespace braze::onnx
