#include "frontend/builder/derivative.h"

#include <algorithm>

#include "braze/grad.h"
#include "braze/primitives.h"
#include "frontend/builder/builder.h"

namespace braze {

Value with_derivative(const Value& result, const std::vector<Value>& operands, Rule rule,
                      Reach reach) {
  Builder& builder = Builder::of(result);
  Derivative derivative{{}, std::move(rule), reach};
  for (const Value& operand : operands) {
    // The broadcast's own rule then sums the gradient to the operand's shape.
    const bool is_broadcast = reach == Reach::Element;
    derivative.operands.push_back(
        builder.id(is_broadcast ? broadcast_to(operand, result.shape()) : operand));
  }
  // A formula may simplify to one of its operands. Mark an alias then, so that the operand keeps
  // its own derivative.
  const auto is_earlier = [&](NodeId id) { return id < builder.id(result); };
  Value marked = std::ranges::all_of(derivative.operands, is_earlier) ? result : alias(result);
  builder.derivatives().of_nodes.insert_or_assign(builder.id(marked), std::move(derivative));
  return marked;
}

Value with_slope(const Value& y, const Value& x, Value (*slope)(const Value& x, const Value& y)) {
  const auto rule = [slope](const Backward& at) {
    return Gradients{at.seed * slope(at.operands[0], at.result)};
  };
  return with_derivative(y, {x}, rule, Reach::Element);
}

Value alias(const Value& x) {
  Builder& builder = Builder::of(x);
  return builder.add(
      {.op = Op::Reshape, .dtype = x.dtype(), .shape = x.shape(), .operands = {builder.id(x)}});
}

Value stop_gradient(const Value& x) {
  return with_derivative(alias(x), {}, nullptr, Reach::Element);
}

}  // namespace braze
