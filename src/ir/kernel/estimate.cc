#include "ir/kernel/estimate.h"

#include <algorithm>

namespace braze {
namespace {

/// A model that divides a size by hundreds, as one of sound does, expects that size to be large. So
/// a quotient is estimated as if its divisor were at most this.
constexpr int64_t kLargestDivisor = 16;

}  // namespace

double estimate(const Index& size, int64_t symbol_value) {
  const auto leaf_value = [&](const Atom& leaf) {
    if (leaf.kind == AtomKind::Variable) return int64_t{0};
    return std::clamp(symbol_value, leaf.interval.min, leaf.interval.max);
  };
  auto sum = static_cast<double>(Polynomial::offset(size));
  for (const Term& term : Polynomial::terms(size)) {
    auto value = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) {
      const bool is_leaf = atom->kind == AtomKind::Symbol || atom->kind == AtomKind::Variable;
      int64_t factor = is_leaf ? leaf_value(*atom) : evaluate(Polynomial::from(atom), leaf_value);
      if (atom->kind == AtomKind::Div && !mentions_variables(Polynomial::from(atom)))
        factor = std::max(factor, std::min(symbol_value / kLargestDivisor, atom->interval.max));
      value *= static_cast<double>(factor);
    }
    sum += value;
  }
  return sum;
}

double estimate_points(const Axes& axes) {
  double points = 1;
  for (const Index& axis : axes) points *= std::max(estimate(extent_of(axis)), 1.0);
  return points;
}

}  // namespace braze
