#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/einsum.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value summation(Call& call) {
  const auto* given = call.find<std::string_view>("equation");
  if (given == nullptr) refuse("attribute 'equation' is missing");
  return einsum(*given, call.inputs());
}

constexpr Operator kOperators[] = {
    {"Einsum", summation},
};

}  // namespace

std::span<const Operator> einsum_operators() { return kOperators; }

}  // namespace braze::onnx
