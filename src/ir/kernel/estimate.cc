#include "ir/kernel/estimate.h"

#include <algorithm>
#include <cmath>

namespace braze {
namespace {

/// A model that divides a size by hundreds, as one of sound does, expects that size to be large. So
/// a quotient is estimated as if its divisor were at most this.
constexpr int64_t kLargestDivisor = 16;

double estimate_atom(const Atom& atom, int64_t symbol_value) {
  if (atom.kind == AtomKind::Variable) return 0;
  if (atom.kind == AtomKind::Symbol)
    return static_cast<double>(std::clamp(symbol_value, atom.interval.min, atom.interval.max));
  std::vector<double> args;
  args.reserve(atom.args.size());
  for (const Index& arg : atom.args) args.push_back(estimate(arg, symbol_value));
  if (atom.kind == AtomKind::Min) return std::ranges::min(args);
  if (atom.kind != AtomKind::Div && atom.kind != AtomKind::Mod) return std::ranges::max(args);
  const double divisor = std::max(args[1], 1.0);
  const double quotient = std::floor(args[0] / divisor);
  if (atom.kind == AtomKind::Mod) return args[0] - quotient * divisor;
  if (mentions_variables(atom.args[0])) return quotient;
  return std::max(quotient,
                  static_cast<double>(std::min(symbol_value / kLargestDivisor, atom.interval.max)));
}

}  // namespace

double estimate(const Index& size, int64_t symbol_value) {
  auto sum = static_cast<double>(Polynomial::offset(size));
  for (const Term& term : Polynomial::terms(size)) {
    auto value = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) value *= estimate_atom(*atom, symbol_value);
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
