#include "frontend/builder/size_facts.h"

#include <algorithm>

namespace braze {
namespace {

/// `limit` if `clamped` is `min(size, limit)` for a number `limit`.
std::optional<int64_t> clamp_limit(const Index& clamped, const Index& size) {
  const int64_t limit = interval_of(clamped).max;
  if (limit == Interval::kNoMax || clamped.constant() || clamped != min(size, limit)) return {};
  return limit;
}

}  // namespace

Index SizeFacts::resolve(const Index& e) const {
  return solved_.empty() ? e : substitute(e, solved_);
}

Shape SizeFacts::resolve(const Shape& shape) const { return substitute(shape, solved_); }

bool SizeFacts::may_be_one(const Index& size) const {
  const Atom* atom = as_atom(size);
  if (!symbols_stretch_ && atom != nullptr && atom->kind == AtomKind::Symbol &&
      is_known_by(size, 0))
    return false;
  return !prove_at_most(2, size) && !prove_at_most(size, 0);
}

void SizeFacts::bind(const std::string& symbol, const Index& value) {
  const Substitution update = {{symbol, value}};
  for (auto& [name, solution] : solved_) solution = substitute(solution, update);
  solved_.emplace(symbol, value);
}

void SizeFacts::narrow(const Index& symbol, int64_t limit) {
  const std::string& name = name_of(symbol);
  if (!is_in_signature(name)) {
    premises_.push_back({limit - symbol, message(fmt::format("{} <= {}", symbol, limit))});
    declared_.emplace(name, symbol);
  }
  const int64_t low = interval_of(symbol).min;
  bind(name, low == limit ? Index(limit) : braze::symbol(name, {low, limit}));
}

void SizeFacts::declare(const Index& symbol, bool is_pinned) {
  computed_.insert_or_assign(name_of(symbol), Declaration{++declarations_, is_pinned});
}

bool SizeFacts::is_known_by(const Index& e, int time) const {
  bool is_known = true;
  for_each_atom(e, [&](const AtomRef& atom) {
    const auto found = computed_.find(atom->name);
    is_known = is_known && (found == computed_.end() || found->second.time <= time);
  });
  return is_known;
}

SizeFacts SizeFacts::nested() const {
  SizeFacts inner = *this;
  inner.is_region_ = true;
  inner.requirements_.clear();
  inner.premises_.clear();
  inner.declared_.clear();
  for (auto& [name, declaration] : inner.computed_) declaration.is_pinned = false;
  return inner;
}

std::vector<Requirement> SizeFacts::requirements() const {
  Substitution signature = declared_;
  for (const auto& [name, value] : solved_) {
    if (is_in_signature(name)) signature.emplace(name, value);
  }
  std::vector<Requirement> checks = premises_;
  for (Requirement& premise : checks) premise.slack = substitute(premise.slack, signature);
  for (const auto& [slack, text] : requirements_) {
    if (!prove_nonnegative(resolve(slack))) checks.push_back({settle(slack), text});
  }
  return checks;
}

std::string SizeFacts::message(const std::string& what) const {
  return fmt::format("{} needs {}", origin_.empty() ? "the model" : origin_, what);
}

bool SizeFacts::assume(const Index& slack, const std::string& what) {
  const Index resolved = resolve(slack);
  if (prove_nonnegative(resolved)) return true;
  if (prove_at_most(resolved, -1)) return false;
  if (std::ranges::count(requirements_, resolved, &Requirement::slack) == 0)
    requirements_.push_back({resolved, message(what)});
  return true;
}

bool SizeFacts::assume_at_most(const Index& a, const Index& b) {
  return prove_at_most(a, b) || assume(b - a, fmt::format("{} <= {}", resolve(a), resolve(b)));
}

/// Makes `difference` zero by eliminating a symbol, if one equals something that is surely a size.
bool SizeFacts::solve(const Index& difference) {
  for (const Term& term : Polynomial::terms(difference)) {
    const AtomRef& atom = term.factors[0];
    if (std::abs(term.coefficient) != 1 || term.factors.size() != 1 ||
        atom->kind != AtomKind::Symbol) {
      continue;
    }
    const Index symbol = Polynomial::from(atom);
    const Index value = symbol - difference * term.coefficient;
    if (mentions(value, symbol) || !prove_nonnegative(value)) continue;
    // Earlier nodes get the value too, so it has to be known as soon as the symbol is.
    const auto found = computed_.find(atom->name);
    const Declaration declared = found == computed_.end() ? Declaration{0, false} : found->second;
    if (declared.is_pinned || !is_known_by(value, declared.time)) continue;
    const auto [low, high] = atom->interval;
    if (low != Interval::kNoMin && !assume_at_most(low, value)) continue;
    if (high != Interval::kNoMax && !assume_at_most(value, high)) continue;
    if (!is_in_signature(atom->name)) {
      premises_.push_back(
          {equality_slack(symbol, value), message(fmt::format("{} == {}", symbol, value))});
    }
    bind(atom->name, value);
    return true;
  }
  return false;
}

bool SizeFacts::assume_equal(const Index& a, const Index& b) {
  const Index x = resolve(a);
  const Index y = resolve(b);
  if (x == y) return true;
  if (prove_at_most(x + 1, y) || prove_at_most(y + 1, x)) return false;
  // `n == min(n, limit)`, as from slicing a table of position embeddings, bounds n by the limit.
  for (const auto& [clamped, size] : {std::pair(x, y), std::pair(y, x)}) {
    const Atom* symbol = as_atom(size);
    const auto limit = clamp_limit(clamped, size);
    if (limit && symbol && symbol->kind == AtomKind::Symbol) {
      narrow(size, *limit);
      return true;
    }
  }
  return solve(x - y) || assume(equality_slack(x, y), fmt::format("{} == {}", x, y));
}

bool SizeFacts::assume_stretches(const Index& size, const Index& target) {
  const Index from = resolve(size);
  const Index to = resolve(target);
  if (from == 1 || from == to) return true;
  if (!may_be_one(from)) return assume_equal(from, to);
  return assume(max(equality_slack(from, to), equality_slack(from, 1)),
                fmt::format("{} to be {} or 1, to broadcast", from, to));
}

std::optional<Index> SizeFacts::broadcast(const Index& a, const Index& b) {
  Index x = resolve(a);
  Index y = resolve(b);
  if (x == y || y == 1) return x;
  if (x == 1) return y;
  // If n is 1, so is min(n, limit): neither can stretch to the other.
  const bool clamped = clamp_limit(x, y).value_or(0) > 1 || clamp_limit(y, x).value_or(0) > 1;
  if (clamped || (!may_be_one(x) && !may_be_one(y))) {
    return assume_equal(x, y) ? std::optional(resolve(x)) : std::nullopt;
  }
  const Index size = broadcast_size(x, y);
  if (size == x || size == y) {
    if (!assume_stretches(size == x ? y : x, size)) return std::nullopt;
  } else if (!assume(max(equality_slack(x, y), max(equality_slack(x, 1), equality_slack(y, 1))),
                     fmt::format("{} and {} to be equal, or one of them 1, to broadcast", x, y))) {
    return std::nullopt;
  }
  return resolve(size);
}

}  // namespace braze
