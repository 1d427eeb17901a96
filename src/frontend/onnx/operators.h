#pragma once

// The standard operators, each as a formula over composites. To add one, add a row to its family's
// table, a case to tests/python/test_onnx_ops.py and its name to docs/onnx.md.

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/onnx/call.h"

namespace braze::onnx {

struct Operator {
  std::string_view name;
  /// Gives the only output, or the leading ones in order.
  std::variant<Value (*)(Call&), std::vector<Value> (*)(Call&)> formula;
};

std::span<const Operator> elementwise_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> window_operators();
std::span<const Operator> quantization_operators();

}  // namespace braze::onnx
