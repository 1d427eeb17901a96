#include "fusion/scales.h"

#include <algorithm>
#include <bit>

namespace braze {
namespace {

bool is_quantised(const Stage& stage) {
  const auto is_narrow = [](const Expr& e) {
    return is_integer(e->dtype) && size_of(e->dtype) <= 2;
  };
  const auto quantises = [&](const Expr& e) {
    return e.is(Op::Cast) && is_narrow(e) && is_float(e[0]->dtype);
  };
  const auto dequantises = [&](const Expr& e) {
    return e.is(Op::Sub) && e[0].is(Op::Cast) && is_float(e->dtype) && is_narrow(e[0][0]);
  };
  const auto multiplies_steps = [&](const Expr& e) {
    return stage.is_contraction() && e.is(Op::Cast) && e->dtype == DType::I32 && is_narrow(e[0]);
  };
  return std::ranges::any_of(subexpressions(stage.value), [&](const Expr& e) {
    return quantises(e) || dequantises(e) || multiplies_steps(e);
  });
}

}  // namespace

void load_scales(Draft& draft, size_t kept, std::vector<Slot>& tensors) {
  if (std::ranges::none_of(draft, is_quantised)) return;
  const auto tensor = static_cast<TensorId>(tensors.size());
  std::vector<int32_t> numbers;
  // Each use gets an element of its own, since two scales may be equal in only some layers.
  Rewriter rewrite([&](const Expr& e) {
    // An integer division is much faster by a literal.
    const bool is_arithmetic = e.is(Op::Add) || e.is(Op::Sub) || e.is(Op::Mul) || e.is(Op::Fma) ||
                               (e.is(Op::Div) && is_float(e->dtype));
    if (!is_arithmetic || (e->dtype != DType::F32 && e->dtype != DType::I32)) return e;
    ExprNode node = *e;
    for (Expr& operand : node.operands) {
      if (operand->kind != ExprKind::Literal) continue;
      numbers.push_back(is_float(e->dtype)
                            ? std::bit_cast<int32_t>(static_cast<float>(real_value(operand)))
                            : static_cast<int32_t>(operand->number));
      operand = bitcast(load(tensor, DType::I32, {std::ssize(numbers) - 1}), e->dtype);
    }
    return Expr(std::move(node));
  });
  for (Stage& stage : std::span(draft).subspan(kept)) {
    if (!stage.is_contraction()) stage.value = rewrite(stage.value);
  }
  if (numbers.empty()) return;
  const Tensor constant(DType::I32, {std::ssize(numbers)});
  std::ranges::copy(numbers, constant.elements<int32_t>().begin());
  tensors.push_back({Slot::Kind::Constant, DType::I32, {constant.size()}, -1, constant});
}

}  // namespace braze
