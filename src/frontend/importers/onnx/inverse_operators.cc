// The inverse trigonometric and hyperbolic functions.

#include "frontend/importers/onnx/operators.h"
#include "frontend/inverse_functions.h"

namespace braze::onnx {
namespace {

template <Value (*Function)(const Value&)>
Value unary(Call& call) {
  return Function(call.input(0));
}

constexpr Operator kOperators[] = {
    {"Acos", unary<acos>},   {"Acosh", unary<acosh>}, {"Asin", unary<asin>},
    {"Asinh", unary<asinh>}, {"Atan", unary<atan>},   {"Atanh", unary<atanh>},
};

}  // namespace

std::span<const Operator> inverse_operators() { return kOperators; }

}  // namespace braze::onnx
