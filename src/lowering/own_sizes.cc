#include "lowering/own_sizes.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/graph/symbols.h"

namespace braze {
namespace {

Routine map_indices(Routine routine, const IndexChange& change) {
  const auto change_all = [&](std::vector<Index>& list) {
    std::ranges::transform(list, list.begin(), change);
  };
  // The last variant goes first: it assumes nothing, so it has the sizes in their plainest form.
  for (auto variant = routine.variants.rbegin(); variant != routine.variants.rend(); ++variant) {
    change_all(variant->tasks);
    variant->body = map_indices(std::move(variant->body), change);
    change_all(variant->precondition.sizes);
    variant->cycles = change(variant->cycles);
  }
  if (routine.copy_padding) routine.copy_padding = change(*routine.copy_padding);
  if (std::optional<Matmul>& product = routine.matmul) {
    for (Index* size : {&product->batch, &product->m, &product->n, &product->k})
      *size = change(*size);
    for (Matrices* x : {&product->a, &product->b, &product->c}) {
      for (Index* size : {&x->offset, &x->batch_stride, &x->row_stride, &x->column_stride})
        *size = change(*size);
    }
  }
  return routine;
}

SymbolNames symbols_in(const AtomRef& atom) {
  SymbolNames names;
  add_symbols(Polynomial::from(atom), names);
  return names;
}

/// Finds the *leaves*, which are the outermost atoms of sizes that share no symbol, and then which
/// of them only ever appear together.
class SizeFinder {
 public:
  void add(const Index& e) {
    if (e.constant() || !seen_.insert(Polynomial::digest(e)).second) return;
    formulas_.push_back(e);
    for (const Term& term : Polynomial::terms(e)) {
      for (const AtomRef& atom : term.factors) add(atom);
    }
  }

  /// Adds a symbol to `sizes` for each set of leaves, and returns what replaces each leaf.
  std::unordered_map<Digest, Index, DigestHash> finish(std::vector<Definition>& sizes) && {
    open_shared_leaves();
    const auto uses = find_uses();
    std::map<Digest, std::vector<AtomRef>> products, sums;
    for (const AtomRef& leaf : leaves_) {
      products[uses.at(leaf->digest).as_factor].push_back(leaf);
      sums[uses.at(leaf->digest).as_summand].push_back(leaf);
    }
    std::unordered_map<Digest, Index, DigestHash> replacements;
    for (const AtomRef& leaf : leaves_) {
      if (replacements.contains(leaf->digest)) continue;
      const std::vector<AtomRef>& factors = products.at(uses.at(leaf->digest).as_factor);
      const bool is_product = factors.size() > 1;
      const Index neutral = is_product ? 1 : 0;
      Index value = neutral;
      for (const AtomRef& part : is_product ? factors : sums.at(uses.at(leaf->digest).as_summand)) {
        replacements.emplace(part->digest, neutral);
        value = is_product ? value * Polynomial::from(part) : value + Polynomial::from(part);
      }
      sizes.push_back({symbol(fmt::format("$n{}", sizes.size()), interval_of(value)), value});
      replacements.at(leaf->digest) = sizes.back().symbol;
    }
    return replacements;
  }

 private:
  /// Leaves that are in the same terms have an equal `as_factor`. Those that are in the same
  /// formulas, with the same coefficients, have an equal `as_summand`.
  struct Uses {
    Digest as_factor;
    Digest as_summand;
  };

  void add(const AtomRef& atom) {
    if (!seen_.insert(atom->digest).second) return;
    // The algebra knows more of a minimum or a maximum than its bounds, such as its divisors.
    if (atom->kind == AtomKind::Min || atom->kind == AtomKind::Max ||
        mentions_variables(Polynomial::from(atom))) {
      for (const Index& arg : atom->args) add(arg);
      return;
    }
    leaves_.push_back(atom);
    for (const std::string& name : symbols_in(atom)) ++sharers_[name];
    if (atom->kind != AtomKind::Symbol) unchecked_.emplace(atom->depth, atom);
  }

  /// Deeper atoms go first, since opening one may leave a shallower one alone with its symbols.
  void open_shared_leaves() {
    while (!unchecked_.empty()) {
      const AtomRef atom = unchecked_.extract(unchecked_.begin()).mapped();
      const SymbolNames names = symbols_in(atom);
      if (std::ranges::all_of(names, [&](auto& name) { return sharers_[name] == 1; })) continue;
      for (const std::string& name : names) --sharers_[name];
      std::erase(leaves_, atom);
      for (const Index& arg : atom->args) add(arg);
    }
  }

  [[nodiscard]] std::unordered_map<Digest, Uses, DigestHash> find_uses() const {
    std::unordered_map<Digest, Uses, DigestHash> uses;
    for (int64_t number = 0; const Index& formula : formulas_) {
      for (const Term& term : Polynomial::terms(formula)) {
        ++number;
        for (const AtomRef& atom : term.factors) {
          Uses& own = uses[atom->digest];
          own.as_factor.add(number);
          own.as_summand.add(Polynomial::digest(formula)).add(term.coefficient);
          for (const AtomRef& other : term.factors) {
            if (&other != &atom) own.as_summand.add(other->digest);
          }
        }
      }
    }
    return uses;
  }

  std::unordered_set<Digest, DigestHash> seen_;
  /// Every polynomial outside the leaves.
  std::vector<Index> formulas_;
  /// In the order of their first appearance.
  std::vector<AtomRef> leaves_;
  std::multimap<int, AtomRef, std::greater<>> unchecked_;
  /// How many leaves mention each symbol.
  std::map<std::string, int> sharers_;
};

}  // namespace

Routine with_own_sizes(Routine routine) {
  SizeFinder finder;
  map_indices(routine, [&](const Index& e) {
    finder.add(e);
    return e;
  });
  std::unordered_map<Digest, Index, DigestHash> known = std::move(finder).finish(routine.sizes);
  if (known.empty()) return routine;
  Substitution defined;
  for (Function& variant : routine.variants) {
    for (const auto& [symbol, value] : std::exchange(variant.definitions, {}))
      defined.emplace(name_of(symbol), value);
  }
  for (Definition& size : routine.sizes) size.value = substitute(size.value, defined);
  const AtomReplacer replacement = [&](const Atom& atom) {
    const auto found = known.find(atom.digest);
    return found != known.end() ? std::optional(found->second) : std::nullopt;
  };
  return map_indices(std::move(routine),
                     [&](const Index& e) { return replace_atoms(e, replacement); });
}

Index in_outer_sizes(const Routine& routine, const Index& e) {
  if (e.constant()) return e;
  Substitution values;
  for (const auto& [symbol, value] : routine.sizes) values.emplace(name_of(symbol), value);
  return substitute(e, values);
}

}  // namespace braze
