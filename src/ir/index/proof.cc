// Bounds of indices: numeric ones by interval arithmetic, symbolic ones by eliminating atoms.

#include <algorithm>

#include "ir/index/atoms.h"
#include "ir/index/index.h"

namespace braze {
namespace {

__extension__ using Wide = __int128;

/// Greater than any product of two finite bounds.
constexpr Wide kInfinity = Wide{1} << 126;

Wide widen(int64_t end) {
  if (end == Interval::kNoMin) return -kInfinity;
  return end == Interval::kNoMax ? kInfinity : end;
}

/// The smallest Interval that contains [min, max]. A bound that is too wide becomes infinite.
Interval narrow(Wide min, Wide max) {
  return {static_cast<int64_t>(std::clamp<Wide>(min, Interval::kNoMin, Interval::kNoMax - 1)),
          static_cast<int64_t>(std::clamp<Wide>(max, Interval::kNoMin + 1, Interval::kNoMax))};
}

Wide times(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const bool infinite = widen(a) != a || widen(b) != b;
  if (infinite) return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return Wide{a} * b;
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax(
      {times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return narrow(low, high);
}

Interval operator+(Interval a, Interval b) {
  const auto sum = [](int64_t x, int64_t y) { return widen(x) != x ? widen(x) : x + widen(y); };
  return narrow(sum(a.min, b.min), sum(a.max, b.max));
}

/// Proves `e >= 0` by replacing its outermost atom with the bound that makes `e` least.
/// For i < M and j < N, `M*N - 1 - (i*N + j)` becomes `N - 1 - j`, and then 0.
class Prover {
 public:
  bool nonnegative(const Index& e) {
    const Interval bounds = interval_of(e);
    if (bounds.min >= 0) return true;
    if (bounds.max < 0 || e.constant() || --budget_ < 0 || Polynomial::terms(e).size() > kMostTerms)
      return false;

    const AtomRef atom = outermost_atom(e);
    std::vector<Term> with;
    std::vector<Term> without;
    for (Term term : Polynomial::terms(e)) {
      const auto is_it = [&](const AtomRef& factor) { return factor->digest == atom->digest; };
      const auto factor = std::ranges::find_if(term.factors, is_it);
      const bool found = factor != term.factors.end();
      if (found) term.factors.erase(factor);
      (found ? with : without).push_back(std::move(term));
    }
    return eliminate(*atom, Polynomial::from(std::move(with), 0),
                     Polynomial::from(std::move(without), Polynomial::offset(e)));
  }

 private:
  /// Each elimination rewrites the whole polynomial, so a longer one is judged by its bounds alone.
  static constexpr size_t kMostTerms = 256;

  static AtomRef outermost_atom(const Index& e) {
    AtomRef best;
    for (const Term& term : Polynomial::terms(e)) {
      for (const AtomRef& atom : term.factors) {
        if (!best || atom->depth > best->depth) best = atom;
      }
    }
    return best;
  }

  /// Proves `scale * atom + rest >= 0`.
  bool eliminate(const Atom& atom, const Index& scale, const Index& rest) {
    const auto holds_at = [&](const Index& value) { return nonnegative(scale * value + rest); };
    const bool rising = nonnegative(scale);
    const bool falling = !rising && nonnegative(-scale);
    if (!rising && !falling) return false;

    switch (atom.kind) {
      case AtomKind::Symbol:
        break;
      case AtomKind::Variable:
        return holds_at(rising ? Index(0) : atom.args[0] - 1);
      case AtomKind::Mod:
        if (rising) return holds_at(0);
        return holds_at(atom.args[1] - 1) || (nonnegative(atom.args[0]) && holds_at(atom.args[0]));
      case AtomKind::Div: {
        // d * (x / d) is in [x - d + 1, x]; and an integer is at least 0 if d times it is above -d.
        const Index& d = atom.args[1];
        const Index multiple = rising ? atom.args[0] - d + 1 : atom.args[0];
        if (const auto factor = divide_exactly(scale, d)) {
          if (nonnegative(*factor * multiple + rest)) return true;
        } else if (nonnegative(scale * multiple + d * rest + d - 1)) {
          return true;
        }
        break;
      }
      case AtomKind::Min:
      case AtomKind::Max:
        if ((atom.kind == AtomKind::Max) == rising) return std::ranges::any_of(atom.args, holds_at);
        return std::ranges::all_of(atom.args, holds_at);
      case AtomKind::Broadcast:
        return std::ranges::all_of(atom.args, holds_at);
    }
    const int64_t end = rising ? atom.interval.min : atom.interval.max;
    return widen(end) == end && holds_at(end);
  }

  /// The eliminations that one proof may still try. Each can branch, so the search needs a limit.
  int budget_ = 100;
};

}  // namespace

Interval interval_from_args(AtomKind kind, std::span<const Index> args) {
  Interval result = interval_of(args[0]);
  if (kind == AtomKind::Variable) return narrow(0, std::max<Wide>(widen(result.max) - 1, 0));
  for (const Index& arg : args.subspan(1)) {
    const Interval next = interval_of(arg);
    if (kind == AtomKind::Div) {
      const int64_t least = std::max<int64_t>(next.min, 1);
      const auto divide = [](int64_t end, int64_t by) {
        return widen(end) != end ? end : floor_div(end, by);
      };
      result = {divide(result.min, result.min < 0 ? least : next.max),
                divide(result.max, result.max < 0 ? next.max : least)};
    } else if (kind == AtomKind::Mod) {
      result =
          narrow(0, std::min(widen(next.max) - 1, result.min < 0 ? kInfinity : widen(result.max)));
    } else {
      result = {
          kind == AtomKind::Max ? std::max(result.min, next.min) : std::min(result.min, next.min),
          kind == AtomKind::Min ? std::min(result.max, next.max) : std::max(result.max, next.max)};
    }
  }
  return result;
}

Interval interval_of(const Index& e) {
  Interval sum = narrow(Polynomial::offset(e), Polynomial::offset(e));
  for (const Term& term : Polynomial::terms(e)) {
    Interval value = narrow(term.coefficient, term.coefficient);
    for (const AtomRef& atom : term.factors) value = value * atom->interval;
    sum = sum + value;
  }
  return sum;
}

bool prove_nonnegative(const Index& e) { return prove_at_most(0, e); }

bool prove_at_most(const Index& a, const Index& b) {
  if (a.constant() && b.constant()) return a.constant() <= b.constant();
  // Passes ask the same few questions again and again, and the answers need no context.
  constexpr size_t kRemembered = 1 << 12;
  thread_local std::vector<std::pair<Digest, bool>> answers(kRemembered);
  const Digest question = Polynomial::digest(a).add(Polynomial::digest(b));
  if (const auto& [asked, holds] = answers[question.low % kRemembered]; asked == question)
    return holds;
  bool holds = false;
  try {
    holds = Prover().nonnegative(b - a);
  } catch (const IndexOverflow&) {
    holds = interval_of(a).max <= interval_of(b).min;
  }
  answers[question.low % kRemembered] = {question, holds};
  return holds;
}

}  // namespace braze
