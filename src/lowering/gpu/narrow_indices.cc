// 32 bits are enough if the absolute values of every index's terms add up to less than 2^31, since
// then no order of evaluation overflows. The host computes each expression of sizes alone, so only
// its final value has to fit.

#include <algorithm>

#include "lowering/passes.h"

namespace braze {
namespace {

/// Leaves room for a counter's last step, and for the threads past the last task.
constexpr int64_t kLargestIndex = (int64_t{1} << 31) - (1 << 16);

class Magnitudes {
 public:
  /// Records that `e` is evaluated. Returns a bound on its absolute value, free of variables.
  Index add(const Index& e) {
    const Digest key = Polynomial::digest(e);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    Index sum = 0;
    for (const auto& [factor, size] : by_variables(e)) {
      Index term = max(size, -size);
      for (const Term& part : Polynomial::terms(factor)) {
        for (const AtomRef& atom : part.factors) term = term * bound(*atom);
      }
      sum = sum + term;
    }
    // Unrolled copies differ only in their constants. Rounding those up lets one condition serve
    // them all.
    const int64_t constant = Polynomial::offset(sum);
    const bool is_small = constant >= 0 && constant < kSmall;
    fits_.push_back(kLargestIndex - (is_small ? sum - constant + kSmall : sum));
    return known_[key] = sum;
  }

  [[nodiscard]] Guard fits() const { return simplify_guard(fits_); }

 private:
  static constexpr int64_t kSmall = 1 << 20;

  Index bound(const Atom& atom) {
    Index largest = 0;
    for (const Index& arg : atom.args) largest = max(largest, add(arg));
    const bool has_fixed_divisor = atom.args.size() == 2 && !mentions_variables(atom.args[1]);
    if (atom.kind == AtomKind::Mod) return add(atom.args[1]);
    if (atom.kind == AtomKind::Div && has_fixed_divisor)
      return add(atom.args[0]) / max(atom.args[1], 1) + 1;
    // The inner loop of a split has a numeric bound, though its extent mentions the whole size.
    const bool is_split_part = atom.kind == AtomKind::Variable && mentions_variables(atom.args[0]);
    return is_split_part && atom.interval.max != Interval::kNoMax ? atom.interval.max + 1 : largest;
  }

  std::unordered_map<Digest, Index, DigestHash> known_;
  Guard fits_;
};

Guard sizes_that_fit(const Function& function) {
  Magnitudes magnitudes;
  magnitudes.add(product(extents_of(function.tasks)));
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* loop = std::get_if<Loop>(&stmt)) magnitudes.add(loop->variable);
    if (const auto* store = std::get_if<Store>(&stmt)) {
      for (const Index& index : joined({store->offset}, store->guard)) magnitudes.add(index);
    }
    if (const auto* branch = std::get_if<Conditional>(&stmt)) {
      for (const Index& slack : branch->condition) magnitudes.add(slack);
    }
  });
  for (const Expr& e : subexpressions(stored_values(function.body))) {
    for (const Index& index : joined(e->indices, e->guard)) magnitudes.add(index);
  }
  return magnitudes.fits();
}

}  // namespace

Function narrow_indices(Function function, bool may_assume) {
  const Guard fits = sizes_that_fit(function);
  if (!may_assume && !fits.empty()) return function;
  function.precondition.sizes = simplify_guard(joined(function.precondition.sizes, fits));
  function.index_type = DType::I32;
  return function;
}

}  // namespace braze
