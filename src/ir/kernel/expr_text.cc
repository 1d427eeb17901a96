#include "ir/kernel/expr_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/loops/dot_instructions.h"

namespace braze {
namespace {

std::string node_text(const Expr& e, std::span<const Buffer> buffers,
                      const std::vector<std::string>& operands) {
  const std::string list = fmt::format("{}", fmt::join(operands, ", "));
  const std::string suffix = (list.empty() ? "" : " with " + list) + print_guard(e->guard);
  switch (e->kind) {
    case ExprKind::Literal:
      return is_float(e->dtype) ? fmt::format("{}", real_value(e)) : fmt::format("{}", e->number);
    case ExprKind::Position:
      return fmt::format("position({}{})", e->indices[0], suffix);
    case ExprKind::Holds:
      return fmt::format("(true{})", suffix);
    case ExprKind::Load: {
      const std::string element = buffers[e->number].name + to_string(e->indices);
      return suffix.empty() ? element : fmt::format("({}{})", element, suffix);
    }
    case ExprKind::SafeIndex:
      return fmt::format("safe_index#{}({}, {})", e->number, list, e->indices[0]);
    case ExprKind::SafeDivisor:
      return fmt::format("safe_divisor#{}({})", e->number, list);
    case ExprKind::Shuffle:
      return fmt::format("shuffle({}, {})", list, to_string(e->indices));
    case ExprKind::FoldLanes:
      return fmt::format("fold_{}({})", info(e->op).name, list);
    case ExprKind::Update:
      return fmt::format("{}_at({}; {})", info(e->op).name, e->indices[0], list);
    case ExprKind::Apply:
      break;
  }
  if (e->op == Op::Dot) return fmt::format("{}({})", instruction_of(e).name, list);
  if (e->form == Form::RoundsTwice) return fmt::format("mul_add({})", list);
  const bool converts = e->op == Op::Cast || e->op == Op::Bitcast;
  return fmt::format("{}{}({})", info(e->op).name,
                     converts ? fmt::format("<{}>", name_of(e->dtype)) : "", list);
}

}  // namespace

std::string print_expr(const Expr& value, std::span<const Buffer> buffers,
                       const std::string& indent, std::string& text) {
  const std::vector<Expr> parts = subexpressions(value);
  ExprMap<int> uses;
  for (const Expr& part : parts) {
    for (const Expr& operand : part->operands) ++uses[operand];
  }
  ExprMap<std::string> spelling;
  for (size_t number = 0; number < parts.size(); ++number) {
    const Expr& part = parts[number];
    std::vector<std::string> operands;
    for (const Expr& operand : part->operands) operands.push_back(spelling.at(operand));
    spelling[part] = node_text(part, buffers, operands);
    if (uses[part] > 1 && part->kind != ExprKind::Literal) {
      text += fmt::format("{}%{} = {}\n", indent, number, spelling[part]);
      spelling[part] = fmt::format("%{}", number);
    }
  }
  return spelling.at(value);
}

std::string print_guard(const Guard& guard) {
  std::string text;
  for (const Index& slack : guard)
    text += fmt::format(" {} {} >= 0", text.empty() ? "if" : "and", slack);
  return text;
}

std::string print_parameters(std::span<const Buffer> buffers) {
  std::vector<std::string> parameters;
  for (const Buffer& buffer : buffers) {
    if (buffer.storage == Storage::Local) continue;
    parameters.push_back(fmt::format("{}: {}", buffer.name, name_of(buffer.dtype)));
  }
  return fmt::format("({})", fmt::join(parameters, ", "));
}

}  // namespace braze
