#include "ir/kernel/expr.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "ir/diagnostics.h"

namespace braze {
namespace {

constexpr const char* kLane = "$lane";

bool is_literal(const Expr& e) { return e->kind == ExprKind::Literal; }

bool is_unrounded_cast(const ExprNode& node) {
  return node.op == Op::Cast && node.form == Form::Unrounded;
}

/// A simpler expression that always equals `node`, if there is one.
std::optional<Expr> simplified(const ExprNode& node) {
  switch (node.kind) {
    case ExprKind::Position:
      if (auto value = node.indices[0].constant()) return integer_literal(DType::I64, *value);
      break;
    case ExprKind::Holds:
      if (node.guard.empty() || never_holds(node.guard)) {
        return integer_literal(DType::Bool, node.guard.empty() ? 1 : 0);
      }
      break;
    case ExprKind::Load:
      if (never_holds(node.guard)) return integer_literal(node.dtype, 0);
      break;
    case ExprKind::SafeDivisor:
      if (is_literal(node.operands[0]) && node.operands[0]->number != 0) return node.operands[0];
      break;
    case ExprKind::Apply:
      if (node.op == Op::Select && is_literal(node.operands[0])) {
        return node.operands[node.operands[0]->number != 0 ? 1 : 2];
      }
      if (is_unrounded_cast(node) && is_unrounded_cast(*node.operands[0]) &&
          node.operands[0][0]->dtype == node.dtype) {
        return node.operands[0][0];
      }
      break;
    case ExprKind::Literal:
    case ExprKind::SafeIndex:
    case ExprKind::Shuffle:
    case ExprKind::FoldLanes:
    case ExprKind::Update:
      break;
  }
  return std::nullopt;
}

Expr like(const ExprOrNumber& x, DType dtype) { return x.is_number ? cast(x.expr, dtype) : x.expr; }

std::vector<Expr> unify(std::initializer_list<ExprOrNumber> operands) {
  const auto* typed = std::ranges::find(operands, false, &ExprOrNumber::is_number);
  if (typed == operands.end()) internal_error("an operation on numbers alone has no dtype");
  std::vector<Expr> result;
  for (const ExprOrNumber& x : operands) result.push_back(like(x, typed->expr->dtype));
  return result;
}

}  // namespace

Expr::Expr(ExprNode node) {
  node.guard = simplify_guard(node.guard);
  if (auto simpler = simplified(node)) {
    node_ = simpler->node_;
    return;
  }
  node.lanes = 1;
  node.digest = {};
  node.digest.add(static_cast<int64_t>(node.form) << 24 | static_cast<int64_t>(node.kind) << 16 |
                  static_cast<int64_t>(node.dtype) << 8 | static_cast<int64_t>(node.op));
  node.digest.add(node.number);
  for (const Expr& operand : node.operands) {
    node.lanes = std::max(node.lanes, operand->lanes);
    node.digest.add(operand->digest);
  }
  for (const auto* list : {&node.indices, &node.guard}) {
    if (list->empty()) continue;
    node.digest.add(list == &node.guard ? 1 : 0);
    for (const Index& index : *list) {
      node.lanes = std::max(node.lanes, lanes_of(index));
      node.digest.add(Polynomial::digest(index));
    }
  }
  if (node.kind == ExprKind::FoldLanes) node.lanes = 1;
  if (node.kind == ExprKind::Shuffle) node.lanes = static_cast<int>(node.indices.size());
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Index lane(int lanes) { return variable(kLane, lanes); }

int lanes_of(const Index& e) {
  int lanes = 1;
  for_each_atom(e, [&](const AtomRef& atom) {
    if (atom->name == kLane) lanes = static_cast<int>(atom->interval.max + 1);
  });
  return lanes;
}

Index gathered(int operand, const Index& extent) {
  return variable(fmt::format("$operand{}", operand), extent);
}

Guard simplify_guard(const Guard& guard) {
  Guard result;
  for (const Index& slack : guard) {
    if (prove_nonnegative(slack) || std::ranges::count(result, slack) > 0) continue;
    if (prove_at_most(slack, -1)) return {-1};
    result.push_back(slack);
  }
  return result;
}

Expr real_literal(DType dtype, double value) {
  if (!is_float(dtype)) {
    Tensor converted(dtype, {});
    converted.set_real(0, value);
    return integer_literal(dtype, converted.integer(0));
  }
  return Expr({.kind = ExprKind::Literal,
               .dtype = dtype,
               .number = std::bit_cast<int64_t>(round_to(dtype, value))});
}

Expr integer_literal(DType dtype, int64_t value) {
  if (is_float(dtype)) return real_literal(dtype, static_cast<double>(value));
  if (dtype == DType::Bool) value = value != 0 ? 1 : 0;
  return Expr({.kind = ExprKind::Literal, .dtype = dtype, .number = wrap_to(dtype, value)});
}

double real_value(const Expr& literal) {
  if (is_float(literal->dtype)) return std::bit_cast<double>(literal->number);
  if (literal->dtype == DType::U64) {
    return static_cast<double>(static_cast<uint64_t>(literal->number));
  }
  return static_cast<double>(literal->number);
}

Expr identity_of(Op combiner, DType dtype) {
  if (combiner == Op::Add || combiner == Op::Mul) {
    return integer_literal(dtype, combiner == Op::Mul ? 1 : 0);
  }
  const bool least = combiner == Op::Max;
  if (is_float(dtype)) {
    return real_literal(dtype, (least ? -1 : 1) * std::numeric_limits<double>::infinity());
  }
  return integer_literal(dtype, least ? lowest_integer(dtype) : highest_integer(dtype));
}

Expr load(BufferId buffer, DType dtype, std::vector<Index> subscripts) {
  return Expr(
      {.kind = ExprKind::Load, .dtype = dtype, .number = buffer, .indices = std::move(subscripts)});
}

Expr holds(Guard guard) {
  return Expr({.kind = ExprKind::Holds, .dtype = DType::Bool, .guard = std::move(guard)});
}

Expr apply(Op op, std::vector<Expr> operands) {
  const DType dtype = operands.back()->dtype;
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType expected = op == Op::Select && i == 0 ? DType::Bool : dtype;
    if (operands[i]->dtype != expected || !accepts(op, dtype)) {
      internal_error("{} of {} and {}", info(op).name, name_of(operands[i]->dtype), name_of(dtype));
    }
  }
  return Expr({.kind = ExprKind::Apply,
               .dtype = is_comparison(op) ? DType::Bool : dtype,
               .op = op,
               .operands = std::move(operands)});
}

Expr in_form(Form form, const Expr& applied) {
  ExprNode node = *applied;
  node.form = form;
  return Expr(std::move(node));
}

Expr cast(const Expr& x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (is_literal(x)) {
    const bool via_real = is_float(x->dtype) || is_float(dtype);
    return via_real ? real_literal(dtype, real_value(x)) : integer_literal(dtype, x->number);
  }
  // A half that is widened and narrowed again is unchanged.
  if (x.is(Op::Cast) && is_half(dtype) && x->dtype == DType::F32 && x[0]->dtype == dtype)
    return x[0];
  return Expr({.kind = ExprKind::Apply, .dtype = dtype, .op = Op::Cast, .operands = {x}});
}

Expr unrounded_cast(const Expr& x, DType dtype) {
  const DType wide = DType::F32;
  if (x->dtype == dtype || (!is_half(x->dtype) && !is_half(dtype))) return cast(x, dtype);
  if (x->dtype != wide && dtype != wide)
    return is_float(x->dtype) && is_float(dtype) ? unrounded_cast(unrounded_cast(x, wide), dtype)
                                                 : cast(x, dtype);
  const Expr plain = cast(x, dtype);
  return plain.is(Op::Cast) && plain[0] == x ? in_form(Form::Unrounded, plain) : plain;
}

Expr bitcast(const Expr& x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (size_of(x->dtype) != size_of(dtype)) {
    internal_error("bitcast of {} to {}", name_of(x->dtype), name_of(dtype));
  }
  return Expr({.kind = ExprKind::Apply, .dtype = dtype, .op = Op::Bitcast, .operands = {x}});
}

using Arg = const ExprOrNumber&;
Expr operator-(const Expr& x) { return apply(Op::Neg, {x}); }
Expr operator~(const Expr& x) { return apply(Op::Not, {x}); }
Expr operator+(Arg a, Arg b) { return braze::apply(Op::Add, unify({a, b})); }
Expr operator-(Arg a, Arg b) { return braze::apply(Op::Sub, unify({a, b})); }
Expr operator*(Arg a, Arg b) { return braze::apply(Op::Mul, unify({a, b})); }
Expr operator/(Arg a, Arg b) { return braze::apply(Op::Div, unify({a, b})); }
Expr operator&(Arg a, Arg b) { return braze::apply(Op::And, unify({a, b})); }
Expr operator|(Arg a, Arg b) { return braze::apply(Op::Or, unify({a, b})); }
Expr operator^(Arg a, Arg b) { return braze::apply(Op::Xor, unify({a, b})); }
Expr operator<<(Arg a, Arg b) { return braze::apply(Op::Shl, unify({a, b})); }
Expr operator>>(Arg a, Arg b) { return braze::apply(Op::Shr, unify({a, b})); }
Expr equal(Arg a, Arg b) { return braze::apply(Op::Eq, unify({a, b})); }
Expr less(Arg a, Arg b) { return braze::apply(Op::Lt, unify({a, b})); }
Expr less_equal(Arg a, Arg b) { return braze::apply(Op::Le, unify({a, b})); }
Expr fma(Arg a, Arg b, Arg c) { return braze::apply(Op::Fma, unify({a, b, c})); }

Expr select(const Expr& condition, Arg a, Arg b) {
  const std::vector<Expr> choices = unify({a, b});
  return apply(Op::Select, {condition, choices[0], choices[1]});
}

std::vector<Expr> subexpressions(std::span<const Expr> roots) {
  std::vector<Expr> order;
  ExprSet seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& e) {
    if (!seen.insert(e).second) return;
    for (const Expr& operand : e->operands) visit(operand);
    order.push_back(e);
  };
  for (const Expr& root : roots) visit(root);
  return order;
}

bool mentions(const Expr& e, const Index& variable) {
  const auto uses = [&](const Index& index) { return mentions(index, variable); };
  return std::ranges::any_of(subexpressions(e), [&](const Expr& part) {
    return std::ranges::any_of(part->indices, uses) || std::ranges::any_of(part->guard, uses);
  });
}

bool may_fault(const Expr& e) {
  return std::ranges::any_of(subexpressions(e), [](const Expr& part) {
    return part->kind == ExprKind::SafeIndex || part->kind == ExprKind::SafeDivisor;
  });
}

Expr Rewriter::operator()(const Expr& e) {
  if (auto found = done_.find(e); found != done_.end()) return found->second;
  std::vector<Expr> operands;
  for (const Expr& operand : e->operands) operands.push_back((*this)(operand));
  Expr rebuilt = e;
  if (operands != e->operands) {
    ExprNode node = *e;
    node.operands = std::move(operands);
    rebuilt = Expr(std::move(node));
  }
  // A node that simplified to one of its operands has been through the rule already.
  const bool is_operand =
      rebuilt != e && std::ranges::any_of(e->operands, [&](const Expr& operand) {
        return done_.at(operand) == rebuilt;
      });
  return done_[e] = is_operand ? rebuilt : rule_(rebuilt);
}

Expr replaced(const Expr& e, const ExprMap<Expr>& values) {
  return Rewriter([&](const Expr& part) {
    const auto found = values.find(part);
    return found == values.end() ? part : found->second;
  })(e);
}

Expr map_node_indices(const Expr& e, const IndexChange& change) {
  if (e->indices.empty() && e->guard.empty()) return e;
  ExprNode node = *e;
  for (auto* list : {&node.indices, &node.guard})
    std::ranges::transform(*list, list->begin(), change);
  return node.indices == e->indices && node.guard == e->guard ? e : Expr(std::move(node));
}

Expr substitute_node(const Expr& e, const Substitution& values) {
  return map_node_indices(e, [&](const Index& index) { return substitute(index, values); });
}

Rewriter substituter(Substitution values) {
  return Rewriter(
      [values = std::move(values)](const Expr& e) { return substitute_node(e, values); });
}

}  // namespace braze
