#include "frontend/builder/plain_size.h"

#include <algorithm>
#include <map>

namespace braze {
namespace {

/// The most values of a symbol that are tried one by one.
constexpr int64_t kMostCases = 2048;

struct Census {
  explicit Census(const Index& e) {
    for_each_atom(e, [&](const AtomRef& atom) {
      ++atoms;
      if (atom->kind == AtomKind::Symbol) symbols.emplace(atom->name, Polynomial::from(atom));
      for (const Index& arg : atom->args) {
        largest = std::max(largest,
                           std::abs(std::clamp(Polynomial::offset(arg), -kMostCases, kMostCases)));
      }
    });
  }

  int atoms = 0;
  int64_t largest = 0;
  std::map<std::string, Index> symbols;
};

/// `e` in the simpler form that it has for large values of `symbol`, where its mins and maxes are
/// decided. Gives `e` unchanged unless that form is right for every small value too.
Index without_clamps(const Index& e, const Index& symbol) {
  const Census census(e);
  const int64_t cases = std::min(2 * census.largest + 2, kMostCases);
  const auto at = [&](const Index& x, const Index& value) {
    return substitute(x, {{name_of(symbol), value}});
  };
  Index plain = at(at(e, symbol + cases), symbol - cases);
  if (Census(plain).atoms >= census.atoms) return e;
  for (int64_t i = 0; i < cases; ++i) {
    const Index value = Index(interval_of(symbol).min) + i;
    if (at(plain, value) != at(e, value)) return e;
  }
  return plain;
}

/// `e` with one division, if it is a sum of x and a quotient or remainder of x, as a size that is
/// rounded up is: `x + (-x) % d` is `d * ((x + d - 1) / d)`, in which x appears once.
Index with_one_division(const Index& e) {
  for (const Term& term : Polynomial::terms(e)) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1 || atom.kind != AtomKind::Mod || !atom.args[1].constant())
      continue;
    const Index& x = atom.args[0];
    const Index& d = atom.args[1];
    std::vector<Index> remainders = {x + ceil_div(-x, d) * d, x - x / d * d};
    if (d == 2) remainders.insert(remainders.begin(), ceil_div(x, 2) * 2 - x);
    for (const Index& remainder : remainders) {
      Index plain = e + (remainder - x % d) * term.coefficient;
      if (Census(plain).atoms < Census(e).atoms) return plain;
    }
  }
  return e;
}

}  // namespace

Index plain_size(Index size) {
  for (const auto& [name, symbol] : Census(size).symbols) size = without_clamps(size, symbol);
  return with_one_division(size);
}

}  // namespace braze
