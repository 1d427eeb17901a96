// The simplification rules for division, remainder, minimum, maximum and broadcast sizes.

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/index/atoms.h"
#include "ir/index/index.h"

namespace braze {
namespace {

const Atom* as_atom_of(const Index& e, AtomKind kind) {
  const Atom* atom = as_atom(e);
  return atom && atom->kind == kind ? atom : nullptr;
}

size_t term_count(const Index& e) {
  return Polynomial::terms(e).size() + (Polynomial::offset(e) != 0 ? 1 : 0);
}

std::optional<Term> divide_term(const Term& a, const Term& b) {
  if (floor_mod(a.coefficient, std::abs(b.coefficient)) != 0 ||
      !std::ranges::includes(a.factors, b.factors, atom_before)) {
    return std::nullopt;
  }
  Term quotient{
      b.coefficient == -1 ? checked_mul(a.coefficient, -1) : a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors),
                              atom_before);
  return quotient;
}

struct Division {
  Index quotient;
  Index rest;
};

/// Writes `a` as quotient * d + rest, by moving multiples of `d` into the quotient where that
/// simplifies the rest. The rest need not be below `d`.
Division take_multiples(const Index& a, const Index& d) {
  if (const auto divisor = d.constant()) {
    std::vector<Term> quotient;
    std::vector<Term> rest;
    for (const Term& term : Polynomial::terms(a)) {
      const auto part = divide_term(term, {*divisor, {}});
      (part ? quotient : rest).push_back(part.value_or(term));
    }
    const int64_t offset = Polynomial::offset(a);
    return {Polynomial::from(std::move(quotient), floor_div(offset, *divisor)),
            Polynomial::from(std::move(rest), floor_mod(offset, *divisor))};
  }
  const Term& lead = *std::ranges::max_element(Polynomial::terms(d), {},
                                               [](const Term& t) { return t.factors.size(); });
  Division result{0, a};
  for (const Term& term : Polynomial::terms(a)) {
    const auto part = divide_term(term, lead);
    if (!part) continue;
    const Index multiple = Polynomial::from({*part}, 0);
    const Index rest = result.rest - multiple * d;
    if (term_count(rest) < term_count(result.rest)) result = {result.quotient + multiple, rest};
  }
  return result;
}

bool is_remainder(const Index& r, const Index& d) {
  return prove_nonnegative(r) && prove_at_most(r, d - 1);
}

/// Adjusts a result of `take_multiples` so that its rest is provably in [0, d), if it can.
std::optional<Division> divide_fully(const Division& taken, const Index& d) {
  if (is_remainder(taken.rest, d)) return taken;
  if (is_remainder(taken.rest + d, d)) return Division{taken.quotient - 1, taken.rest + d};
  return std::nullopt;
}

/// A dividend a and a divisor d, split at a common `unit`: a = high * unit + low with low in [0,
/// unit), and d = unit * scale. For k < 8, (i*8 + k) / 32 has unit 8 and scale 4, so it is i / 4.
struct Digits {
  Index high, low, unit, scale;
};

/// Proper factors of `d` that are also strides in `a`.
std::vector<Index> common_strides(const Index& a, const Index& d) {
  std::vector<Index> strides;
  const auto terms = Polynomial::terms(d);
  if (term_count(d) == 1) {
    const Term whole = terms.empty() ? Term{Polynomial::offset(d), {}} : terms[0];
    for (const Term& term : Polynomial::terms(a)) {
      Term common{std::gcd(term.coefficient, whole.coefficient), {}};
      std::ranges::set_intersection(term.factors, whole.factors, std::back_inserter(common.factors),
                                    atom_before);
      strides.push_back(Polynomial::from({common}, 0));
    }
  } else {
    for_each_atom(a, [&](const AtomRef& atom) {
      if (atom->kind != AtomKind::Variable) return;
      const auto stride = coefficient_of(a, Polynomial::from(atom));
      if (stride && prove_nonnegative(*stride)) strides.push_back(*stride);
    });
  }
  std::erase_if(strides, [&](const Index& stride) { return stride == 1 || stride == d; });
  return strides;
}

std::optional<Digits> split_digits(const Index& a, const Index& d) {
  for (const Index& unit : common_strides(a, d)) {
    const auto scale = divide_exactly(d, unit);
    if (!scale || !prove_nonnegative(unit)) continue;
    if (auto parts = divide_fully(take_multiples(a, unit), unit)) {
      return Digits{parts->quotient, parts->rest, unit, *scale};
    }
  }
  return std::nullopt;
}

/// The arguments of an associative, commutative atom of `kind` over `operands`.
std::vector<Index> flattened_args(AtomKind kind, std::span<const Index> operands) {
  std::map<Digest, const Index*> sorted;
  for (const Index& e : operands) {
    const Atom* atom = as_atom_of(e, kind);
    for (const Index& arg : atom ? std::span(atom->args) : std::span(&e, 1))
      sorted.emplace(Polynomial::digest(arg), &arg);
  }
  std::vector<Index> args;
  args.reserve(sorted.size());
  for (const auto& [digest, arg] : sorted) args.push_back(*arg);
  return args;
}

Index extreme(AtomKind kind, const Index& a, const Index& b) {
  const auto beats = [&](const Index& x, const Index& y) {
    return kind == AtomKind::Min ? prove_at_most(x, y) : prove_at_most(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  std::vector<Index> args;
  for (const Index& arg : flattened_args(kind, std::array{a, b})) {
    if (std::ranges::any_of(args, [&](const Index& kept) { return beats(kept, arg); })) continue;
    std::erase_if(args, [&](const Index& kept) { return beats(arg, kept); });
    args.push_back(arg);
  }
  return args.size() == 1 ? args[0] : make_atom(kind, std::move(args));
}

/// Whether `divisor` is never positive. That happens only with empty tensors, where any quotient
/// will do so long as nothing traps.
bool is_degenerate(const Index& divisor) { return interval_of(divisor).max <= 0; }

}  // namespace

int64_t floor_div(int64_t a, int64_t b) { return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0); }

int64_t floor_mod(int64_t a, int64_t b) { return b <= 0 ? 0 : a % b + (a % b < 0 ? b : 0); }

std::optional<Index> divide_exactly(const Index& a, const Index& b) {
  if (is_degenerate(b)) return std::nullopt;
  const Division taken = take_multiples(a, b);
  return taken.rest == 0 ? std::optional(taken.quotient) : std::nullopt;
}

Dim operator/(const Dim& a, const Dim& b) {
  if (is_degenerate(b)) return 0;
  const Division taken = take_multiples(a, b);
  const auto& [quotient, rest] = taken;
  if (rest == 0) return quotient;
  if (auto full = divide_fully(taken, b)) return full->quotient;
  // (high * unit + low) / (unit * scale) = high / scale
  if (auto digits = split_digits(rest, b)) return quotient + digits->high / digits->scale;
  // (x / c + k) / b = (x + k * c) / (c * b)
  const int64_t k = Polynomial::offset(rest);
  const Index lone = rest - k;
  if (const Atom* inner = as_atom_of(lone, AtomKind::Div)) {
    return quotient + (inner->args[0] + inner->args[1] * k) / (inner->args[1] * b);
  }
  // (x % (b * c)) / b = (x / b) % c
  if (const Atom* inner = as_atom_of(rest, AtomKind::Mod)) {
    if (auto c = divide_exactly(inner->args[1], b)) return quotient + inner->args[0] / b % *c;
  }
  return quotient + make_atom(AtomKind::Div, {rest, b});
}

Dim operator%(const Dim& a, const Dim& b) {
  if (is_degenerate(b)) return 0;
  const Division taken = take_multiples(a, b);
  const Index& rest = taken.rest;
  if (rest == 0) return 0;
  if (auto full = divide_fully(taken, b)) return full->rest;
  // (high * unit + low) % (unit * scale) = (high % scale) * unit + low
  if (auto digits = split_digits(rest, b)) {
    return digits->high % digits->scale * digits->unit + digits->low;
  }
  if (const Atom* inner = as_atom(rest)) {
    // (x % (b * c)) % b = x % b
    if (inner->kind == AtomKind::Mod && divide_exactly(inner->args[1], b)) {
      return inner->args[0] % b;
    }
    // The minimum or maximum of multiples of b is a multiple of b.
    if ((inner->kind == AtomKind::Min || inner->kind == AtomKind::Max) &&
        std::ranges::all_of(inner->args, [&](const Index& arg) { return arg % b == 0; })) {
      return 0;
    }
  }
  return make_atom(AtomKind::Mod, {rest, b});
}

Index ceil_div(const Index& a, const Index& b) { return (a + b - 1) / b; }

Dim min(const Dim& a, const Dim& b) { return extreme(AtomKind::Min, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(AtomKind::Max, a, b); }

Index broadcast_size(const Index& a, const Index& b) { return broadcast_size(std::array{a, b}); }

Index broadcast_size(std::span<const Index> sizes) {
  std::vector<Index> args = flattened_args(AtomKind::Broadcast, sizes);
  std::erase(args, Index(1));
  for (const Index& arg : args) {
    const Interval bounds = interval_of(arg);
    if (bounds.min > 1 || bounds.max < 1) return arg;
  }
  if (args.empty()) return 1;
  return args.size() == 1 ? args[0] : make_atom(AtomKind::Broadcast, std::move(args));
}

}  // namespace braze
