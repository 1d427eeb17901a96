#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "codegen/cuda/writer.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// An expression whose text is longer than this is given a name.
constexpr size_t kLongestOperand = 56;

template <typename... Operands>
std::string call(std::string_view function, const Operands&... x) {
  return fmt::format("{}({})", function, fmt::join(std::array{bare(x)...}, ", "));
}

std::string float_literal(DType dtype, double x) {
  const bool is_single = dtype == DType::F32;
  const auto single = static_cast<float>(x);
  if (!std::isfinite(x)) {
    return is_single ? fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(single))
                     : fmt::format("__longlong_as_double({:#x})", std::bit_cast<uint64_t>(x));
  }
  std::string text = is_single ? fmt::to_string(single) : fmt::to_string(x);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (is_single) text += "f";
  return std::signbit(x) ? "(" + text + ")" : text;
}

std::string literal(const Expr& e) {
  const DType dtype = e->dtype;
  const int64_t n = e->number;
  if (is_half(dtype))
    return fmt::format("{}({:#x})", cuda_type(dtype),
                       encode_half(dtype, static_cast<float>(real_value(e))));
  if (is_float(dtype)) return float_literal(dtype, real_value(e));
  if (dtype == DType::Bool) return n != 0 ? "true" : "false";
  if (dtype == DType::I32 && n >= 0) return fmt::to_string(n);
  if (dtype == DType::I64 && n >= 0) return fmt::format("{}LL", n);
  return n == INT64_MIN ? fmt::format("{}(1ULL << 63)", cuda_type(dtype))
                        : fmt::format("{}({})", cuda_type(dtype), n);
}

std::string convert(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from))
    return convert(call(fmt::format("from_{}", cuda_type(from)), x), DType::F32, to);
  if (is_half(to)) return call(fmt::format("to_{}", cuda_type(to)), convert(x, from, DType::F32));
  // As on the CPU, a float becomes a narrow integer by way of a wide one.
  const bool narrows = is_float(from) && is_integer(to) && size_of(to) < 4;
  return call(cuda_type(to), narrows ? call("int", x) : x);
}

std::string reinterpret(const std::string& x, DType from, DType to) {
  if (to == DType::F32) return call("__uint_as_float", x);
  if (to == DType::F64) return call("__longlong_as_double", x);
  if (from == DType::F32) return call(cuda_type(to), call("__float_as_uint", x));
  return call(cuda_type(to), from == DType::F64 ? call("__double_as_longlong", x) : x);
}

/// The format string for `op`, with {0}, {1} and {2} for the operands, and {t} for the type. In a
/// function's name, {f} is the suffix for float32.
std::string_view pattern(Op op, DType dtype) {
  const auto either = [&](std::string_view of_floats, std::string_view of_integers) {
    return is_float(dtype) ? of_floats : of_integers;
  };
  switch (op) {
    case Op::Neg:
      return either("(-{0})", "negated({0})");
    case Op::Not:
      return dtype == DType::Bool ? "(!{0})" : "{t}(~{0})";
    case Op::Abs:
      return either("fabs{f}({0})", is_signed(dtype) ? "magnitude({0})" : "({0})");
    case Op::Floor:
      return "floor{f}({0})";
    case Op::Ceil:
      return "ceil{f}({0})";
    case Op::Round:
      return "rint{f}({0})";
    case Op::Sqrt:
      return "sqrt{f}({0})";
    case Op::Exp:
      return "exp{f}({0})";
    case Op::Log:
      return "log{f}({0})";
    case Op::Tanh:
      return "tanh{f}({0})";
    case Op::Sigmoid:
      return "sigmoid{f}({0})";
    case Op::Sin:
      return "sin{f}({0})";
    case Op::Cos:
      return "cos{f}({0})";
    case Op::Add:
      return either("({0} + {1})", "plus({0}, {1})");
    case Op::Sub:
      return either("({0} - {1})", "minus({0}, {1})");
    case Op::Mul:
      return either("({0} * {1})", "times({0}, {1})");
    case Op::Div:
      return either("({0} / {1})", "quotient({0}, {1})");
    case Op::Rem:
      return either("fmod{f}({0}, {1})", "modulo({0}, {1})");
    case Op::Min:
      return "least({0}, {1})";
    case Op::Max:
      return "greatest({0}, {1})";
    case Op::And:
      return "{t}({0} & {1})";
    case Op::Or:
      return "{t}({0} | {1})";
    case Op::Xor:
      return "{t}({0} ^ {1})";
    case Op::Shl:
      return "shift_left({0}, {1})";
    case Op::Shr:
      return "shift_right({0}, {1})";
    case Op::Eq:
      return "({0} == {1})";
    case Op::Lt:
      return "({0} < {1})";
    case Op::Le:
      return "({0} <= {1})";
    case Op::Select:
      return "({0} ? {1} : {2})";
    case Op::Fma:
      return "fma{f}({0}, {1}, {2})";
    case Op::Cast:
    case Op::Bitcast:
    case Op::Erf:
    case Op::Pow:
    case Op::Random:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("CUDA has no {}", info(op).name);
}

}  // namespace

std::string CudaWriter::operate(Op op, DType dtype, const std::vector<std::string>& x) {
  const std::string_view form = pattern(op, dtype);
  const bool is_call = form[0] != '(' && !form.starts_with("{t}");
  const auto operand = [&](size_t i) { return i >= x.size() ? "" : is_call ? bare(x[i]) : x[i]; };
  return fmt::format(fmt::runtime(form), operand(0), operand(1), operand(2),
                     fmt::arg("t", cuda_type(dtype)),
                     fmt::arg("f", dtype == DType::F32 ? "f" : ""));
}

std::string CudaWriter::value(const Expr& e) {
  if (e->kind == ExprKind::Literal) return literal(e);
  return remember(e->digest, [&] {
    const std::string text = compute(e);
    // A check gets its own statement, so that it runs even if a select then discards its value.
    const bool is_check = e->kind == ExprKind::SafeIndex || e->kind == ExprKind::SafeDivisor;
    const bool reads_memory =
        e->kind == ExprKind::Load && function_.buffers[e->number].storage != Storage::Local;
    return is_check || reads_memory || uses_[e] != 1 || text.size() > kLongestOperand
               ? name(cuda_type(e->dtype), text)
               : text;
  });
}

std::string CudaWriter::compute(const Expr& e) {
  std::string text;
  if (e->kind == ExprKind::Position || e->kind == ExprKind::Holds || e->kind == ExprKind::Load) {
    with_gathered(e, [&] {
      const std::string guard = condition(e->guard);
      if (e->kind != ExprKind::Load) {
        text = e->kind == ExprKind::Holds ? guard : call("i64", index(e->indices[0]));
        return;
      }
      text = fmt::format("{}[{}]", function_.buffers[e->number].name, bare(index(e->indices[0])));
      if (e->dtype == DType::Bool) text = call("bool", text);
      if (!guard.empty())
        text = fmt::format("({} ? {} : {})", guard, text, literal(integer_literal(e->dtype, 0)));
    });
    return text;
  }

  const bool is_rough = e->form == Form::Approximate && e->dtype == DType::F32;
  std::vector<std::string> x;
  if (is_rough && e.is(Op::Exp) && e[0].is(Op::Fma)) {
    for (const Expr& operand : e[0]->operands) x.push_back(value(operand));
    return call("rough_exp", x[0], x[1], x[2]);
  }
  x.reserve(e->operands.size());
  for (const Expr& operand : e->operands) x.push_back(value(operand));
  if (e->kind == ExprKind::SafeIndex || e->kind == ExprKind::SafeDivisor) {
    const std::string fault = argument({CudaArgument::Kind::Fault});
    const std::string site =
        fmt::format("{} + {}", argument({CudaArgument::Kind::FirstSite}), e->number);
    return e->kind == ExprKind::SafeIndex
               ? call("safe_index", x[0], is_signed(e[0]->dtype) ? "true" : "false",
                      index(e->indices[0]), fault, site)
               : call("safe_divisor", x[0], fault, site);
  }
  if (e->op == Op::Cast) return convert(x[0], e[0]->dtype, e->dtype);
  if (e->op == Op::Bitcast) return reinterpret(x[0], e[0]->dtype, e->dtype);
  if (is_rough)
    return e->op == Op::Exp ? call("rough_exp", x[0]) : call("rough_quotient", x[0], x[1]);
  return operate(e->op, e->operands.back()->dtype, x);
}

}  // namespace braze
