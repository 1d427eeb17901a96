#pragma once

// The index algebra: sizes, subscripts and addresses are polynomials over atoms, kept canonical.
//
// Every atom carries its own bounds, so simplification needs no context: (i*N + j) / N is i because
// the variable j knows that it is below N. Arithmetic is exact; a coefficient that leaves 64 bits
// throws IndexOverflow. Divisors are taken to be positive.

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "braze/dim.h"
#include "braze/error.h"
#include "ir/digest.h"

namespace braze {

using Index = Dim;

class IndexOverflow : public Error {
 public:
  IndexOverflow() : Error("size arithmetic overflows 64 bits") {}
};

enum class AtomKind : uint8_t {
  Symbol,     ///< A size that is known at run time.
  Variable,   ///< A counter from 0 up to, but not including, args[0].
  Div,        ///< args[0] / args[1]
  Mod,        ///< args[0] % args[1]
  Min,        ///< The least of args.
  Max,        ///< The greatest of args.
  Broadcast,  ///< The first of args that is not 1, or else 1.
};

/// Bounds that are plain numbers, both included. The ends of int64 stand for infinity.
struct Interval {
  static constexpr int64_t kNoMin = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kNoMax = std::numeric_limits<int64_t>::max();
  int64_t min = kNoMin;
  int64_t max = kNoMax;
};

/// A factor that polynomial arithmetic cannot break down. Symbols and variables are called leaves.
struct Atom {
  AtomKind kind;
  std::string name;
  std::vector<Index> args;
  Interval interval;
  /// The depth of nesting: 0 for a symbol, and otherwise greater than that of every atom in `args`.
  int depth = 0;
  Digest digest;
};
using AtomRef = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient;
  /// Sorted by `atom_before`. A power repeats its atom.
  std::vector<AtomRef> factors;
};

/// An index as a constant plus sorted terms.
struct Polynomial {
  static int64_t offset(const Index& e) { return e.constant_; }
  static std::span<const Term> terms(const Index& e);
  static Digest digest(const Index& e);
  static Index from(std::vector<Term> terms, int64_t offset);
  /// The terms of `e`, which it shares, plus `offset`.
  static Index with_offset(Index e, int64_t offset) {
    e.constant_ = offset;
    return e;
  }
  static Index from(const AtomRef& atom) { return from({{1, {atom}}}, 0); }
};

// Construction.

/// A counter from 0 up to, but not including, `extent`. Leaves are told apart by name: the names of
/// the compiler's variables start with `$`, and those of a model's symbols do not.
Index variable(const std::string& name, const Index& extent);
/// The symbol with exactly this `name`. The compiler's own symbols start with `$`, as its variables
/// do, and so never clash with a model's.
Index symbol(const std::string& name, Interval range = {0});
Index ceil_div(const Index& a, const Index& b);
/// The size that `a` and `b` broadcast to, given that they are equal or one of them is 1.
Index broadcast_size(const Index& a, const Index& b);
Index broadcast_size(std::span<const Index> sizes);
Index product(std::span<const Index> factors);
/// `a / b` if the polynomial `b` divides `a` with no remainder.
std::optional<Index> divide_exactly(const Index& a, const Index& b);

// Inspection.

/// The atom that `e` consists of, or null if it is anything more.
const Atom* as_atom(const Index& e);
/// The name of `leaf`, which must be a single variable or symbol.
const std::string& name_of(const Index& leaf);
/// The name that was passed to `Dim::named`, without the escape that keeps a name such as "$i" from
/// clashing with a variable's.
std::string given_name(const Atom& symbol);
const Index& extent_of(const Index& variable);
/// Calls `visit` on every atom, outer ones first. Does not look into the extents of variables.
void for_each_atom(const Index& e, const std::function<void(const AtomRef&)>& visit);
bool mentions(const Index& e, const Index& leaf);
bool mentions_variables(const Index& e);
/// `c` such that `e = c * leaf + rest`, where neither mentions `leaf`; nothing if there is none.
std::optional<Index> coefficient_of(const Index& e, const Index& leaf);

/// `factor * size`, where only `factor` mentions variables.
struct Summand {
  Index factor;
  Index size;
};
/// `e` as a sum with distinct factors: `i*N + i + j + M` gives {i, N + 1}, {j, 1} and {1, M}. The
/// summand with no variable comes last.
std::vector<Summand> by_variables(const Index& e);

// Proof. A result of false means "not proved", and not "disproved".

Interval interval_of(const Index& e);
bool prove_nonnegative(const Index& e);
bool prove_at_most(const Index& a, const Index& b);

// Substitution.

/// New values for symbols and variables, by name. All are replaced at once, in extents too.
using Substitution = std::map<std::string, Index>;
Index substitute(const Index& e, const Substitution& values);
std::vector<Index> substitute(std::span<const Index> list, const Substitution& values);

/// Gives an atom's replacement, or nothing to keep the atom and look into its arguments.
using AtomReplacer = std::function<std::optional<Index>(const Atom&)>;
/// `e` with atoms replaced, outer ones first, and in extents too.
Index replace_atoms(const Index& e, const AtomReplacer& replacement);

/// The number that `e` is when every leaf has the value that `leaf_value` gives.
int64_t evaluate(const Index& e, const std::function<int64_t(const Atom&)>& leaf_value);

/// The text of `list`, as in "[a, b]".
std::string to_string(std::span<const Index> list);

}  // namespace braze

template <>
struct fmt::formatter<braze::Dim> : fmt::formatter<std::string_view> {
  auto format(const braze::Dim& dim, format_context& context) const {
    return formatter<std::string_view>::format(to_string(dim), context);
  }
};
