#include "lowering/block_prover.h"

#include <algorithm>

namespace braze {
namespace {

Slack either(const Slack& a, const Slack& b) { return a && b ? max(*a, *b) : a ? a : b; }
Slack both(const Slack& a, const Slack& b) { return a && b ? Slack(min(*a, *b)) : std::nullopt; }

}  // namespace

Slack BlockProver::is(const Expr& condition, bool value, int depth) const {
  constexpr int kMostDepth = 12;
  if (depth > kMostDepth) return std::nullopt;
  if (condition->kind == ExprKind::Literal)
    return (condition->number != 0) == value ? Slack(0) : std::nullopt;
  if (condition.is(Op::Not)) return is(condition[0], !value, depth + 1);
  if (condition.is(Op::And) || condition.is(Op::Or)) {
    return (condition.is(Op::And) == value ? both : either)(is(condition[0], value, depth + 1),
                                                            is(condition[1], value, depth + 1));
  }
  if (condition->kind != ExprKind::Holds || !condition->operands.empty()) return std::nullopt;
  Slack result = value ? Slack(0) : std::nullopt;
  for (const Index& slack : condition->guard)
    result = value ? both(result, least(slack)) : either(result, least(-slack - 1));
  return result;
}

Slack BlockProver::least(Index e) const {
  for (const Index& axis : inner_) {
    const auto step = coefficient_of(e, axis).value_or(axis).constant();
    if (!step) return std::nullopt;
    e = e - axis * *step + (extent_of(axis) - 1) * std::min<int64_t>(*step, 0);
  }
  const bool is_outside =
      std::ranges::none_of(inner_, [&](auto& axis) { return mentions(e, axis); });
  return is_outside ? Slack(e) : std::nullopt;
}

std::optional<Index> holds_from(const Index& slack, const Index& counter) {
  if (!mentions(slack, counter)) return prove_nonnegative(slack) ? Slack(0) : std::nullopt;
  if (const auto step = coefficient_of(slack, counter)) {
    if (step->constant().value_or(0) <= 0) return std::nullopt;
    return ceil_div(counter * *step - slack, *step);
  }
  for (const Term& term : Polynomial::terms(slack)) {
    const Atom& atom = *term.factors[0];
    const Index part = Polynomial::from({term}, 0);
    if ((atom.kind != AtomKind::Min && atom.kind != AtomKind::Max) || term.factors.size() > 1 ||
        term.coefficient < 0 || !mentions(part, counter))
      continue;
    std::vector<Index> starts;
    for (const Index& arg : atom.args) {
      if (const auto start = holds_from(slack - part + arg * term.coefficient, counter))
        starts.push_back(*start);
    }
    // A minimum holds once all of its arguments do, and a maximum once any does.
    const bool needs_all = atom.kind == AtomKind::Min;
    if (starts.size() < (needs_all ? atom.args.size() : 1)) return std::nullopt;
    Index start = starts[0];
    for (const Index& other : starts) start = needs_all ? max(start, other) : min(start, other);
    return start;
  }
  return std::nullopt;
}

}  // namespace braze
