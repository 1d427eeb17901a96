#include "lowering/math.h"

#include "lowering/math/functions.h"

namespace braze {

Expr expand_math(const Expr& e, const Target& target) {
  if (e->kind != ExprKind::Apply) return e;
  switch (e->op) {
    case Op::Exp:
      return e->form == Form::Plain ? math::exp(e[0]) : math::exp_of_nonpositive(e[0]);
    case Op::Fma:
      return e->form == Form::RoundsTwice ? e[0] * e[1] + e[2] : e;
    case Op::Log:
      return math::log(e[0]);
    case Op::Tanh:
      return math::tanh(e[0]);
    case Op::Erf:
      return math::erf(e[0]);
    case Op::Sigmoid:
      return math::sigmoid(e[0]);
    case Op::Sin:
      return math::sin(e[0]);
    case Op::Cos:
      return math::cos(e[0]);
    case Op::Pow:
      return is_float(e->dtype) ? math::float_power(e[0], e[1], target)
                                : math::integer_power(e[0], e[1]);
    case Op::Random:
      return math::random_bits(e[0], e[1]);
    case Op::Rem:
      return is_float(e->dtype) ? math::remainder(e[0], e[1], target) : e;
    case Op::Cast:
      return is_half(e->dtype) || is_half(e[0]->dtype) ? math::half_cast(e[0], e->dtype, target)
                                                       : e;
    case Op::Neg:
    case Op::Not:
    case Op::Abs:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sqrt:
    case Op::Bitcast:
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Min:
    case Op::Max:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
    case Op::Eq:
    case Op::Lt:
    case Op::Le:
    case Op::Select:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  return e;
}

}  // namespace braze
