#include <algorithm>

#include "lowering/passes.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// Limits the code of a function, since each cut copies a loop's body.
constexpr int kMostCuts = 48;
/// Limits the time of proofs. A cut whose place the algebra cannot simplify may double the atoms in
/// the next piece's extent.
constexpr int kMostAtomsInExtent = 32;

/// A side of a select with this many instructions is worth a branch to skip.
constexpr int kCostlySide = 4;

int count_atoms(const Index& e) {
  int count = 0;
  for_each_atom(e, [&](const AtomRef&) { ++count; });
  return count;
}

bool is_known_in(const Axes& loops, const Index& e) {
  return std::ranges::all_of(substitute_axes({e}, {}),
                             [&](const Index& axis) { return contains(loops, axis); });
}

/// `block`, given that `fact >= 0`.
Block assuming(Block block, const Index& fact) {
  Rewriter decide([&](const Expr& e) {
    if (e->guard.empty()) return e;
    ExprNode node = *e;
    for (Index& slack : node.guard) {
      if (prove_at_most(fact, slack)) {
        slack = 0;
      } else if (prove_at_most(fact, -slack - 1)) {
        slack = -1;
      }
    }
    return Expr(std::move(node));
  });
  return rewrite_values(std::move(block), decide);
}

/// Whether `loop` is a vector loop whose guards only put numbers around its values. Masks then cost
/// less than the short loops that cuts would leave at each end.
bool only_pads(const Loop& loop) {
  const auto needs_cut = [&](const Expr& e) {
    if (e->kind == ExprKind::Load && !e->guard.empty())
      return !e->operands.empty() || coefficient_of(e->indices[0], loop.variable) != Index(1);
    return e.is(Op::Select) && e[0]->kind == ExprKind::Holds && mentions(e[0], loop.variable) &&
           e[1]->kind != ExprKind::Literal && e[2]->kind != ExprKind::Literal;
  };
  return loop.stepping.lanes > 1 &&
         std::ranges::none_of(subexpressions(stored_values(loop.body)), needs_cut);
}

class GuardSplitter {
 public:
  /// Splits the loops of `block`. A new extent may depend on the `plain` loops around the block,
  /// but not on vectorised or unrolled ones.
  Block split(Block block, const Axes& plain) {
    Block out;
    for (Stmt& stmt : block) {
      if (auto* loop = std::get_if<Loop>(&stmt)) {
        split(std::move(*loop), plain, out);
      } else {
        out.push_back(std::move(stmt));
      }
    }
    return out;
  }

 private:
  /// `limit - stride * variable >= 0` holds at first, and then fails.
  struct Seam {
    Index limit;
    int64_t stride;
  };

  void split(Loop loop, const Axes& plain, Block& out) {
    const Index extent = extent_of(loop.variable);
    if (extent == 0) return;
    const bool may_cut = cuts_ < kMostCuts && count_atoms(extent) <= kMostAtomsInExtent;
    // A fully unrolled loop needs no cut, since its guards are constant in each copy.
    const bool is_written_out =
        loop.stepping.lanes == 1 && extent == loop.stepping.copies[0] && extent != 1;
    const auto seam =
        may_cut && !is_written_out && !only_pads(loop) ? find_seam(loop, plain) : std::nullopt;
    if (const auto slack = may_cut && !seam ? find_fixed_choice(loop, plain) : std::nullopt) {
      ++cuts_;
      for (const Index& fact : {*slack, -*slack - 1}) {
        Loop branch{variable("$side", min(max(fact + 1, 0), 1)), {}};
        split({loop.variable, assuming(loop.body, fact), loop.stepping}, plain, branch.body);
        out.emplace_back(std::move(branch));
      }
      return;
    }
    if (!seam) {
      loop.body = split(std::move(loop.body),
                        loop.stepping.is_plain() ? joined(plain, {loop.variable}) : plain);
      out.emplace_back(std::move(loop));
      return;
    }
    ++cuts_;
    const std::string& name = name_of(loop.variable);
    const Index early = seam->limit - loop.variable * seam->stride;
    const Index cut = min(max(seam->limit / seam->stride + 1, 0), extent);
    const auto add_piece = [&](const Index& begin, const Index& end, const Index& fact) {
      const Index counter = variable(name, end - begin);
      Block body = substitute(assuming(loop.body, fact), {{name, begin + counter}});
      split({counter, std::move(body), loop.stepping}, plain, out);
    };
    add_piece(0, cut, early);
    add_piece(cut, extent, -early - 1);
  }

  /// Finds a select whose condition is the same throughout the vector loop `loop`, and returns that
  /// condition. One side has to be costly, and neither may be free, as a literal is.
  static std::optional<Index> find_fixed_choice(const Loop& loop, const Axes& plain) {
    if (loop.stepping.lanes == 1) return std::nullopt;
    std::vector<Expr> outermost_first = subexpressions(stored_values(loop.body));
    std::ranges::reverse(outermost_first);
    for (const Expr& e : outermost_first) {
      if (!e.is(Op::Select) || e[0]->kind != ExprKind::Holds) continue;
      const auto [light, heavy] = std::minmax({total_instructions(e[1]), total_instructions(e[2])});
      if (light == 0 || heavy < kCostlySide) continue;
      if (is_known_in(plain, e[0]->guard[0])) return e[0]->guard[0];
    }
    return std::nullopt;
  }

  /// The earliest seam in `loop`, as far as their order can be proved.
  static std::optional<Seam> find_seam(const Loop& loop, const Axes& plain) {
    std::optional<Seam> best;
    for (const Expr& e : subexpressions(stored_values(loop.body))) {
      for (const Index& slack : e->guard) {
        const int64_t step =
            coefficient_of(slack, loop.variable).value_or(0).constant().value_or(0);
        if (step == 0) continue;
        const Index rest = slack - loop.variable * step;
        const Seam seam = step < 0 ? Seam{rest, -step} : Seam{-rest - 1, step};
        if (!is_known_in(plain, rest)) continue;
        if (!best || prove_at_most(seam.limit, best->limit)) best = seam;
      }
    }
    return best;
  }

  int cuts_ = 0;
};

}  // namespace

Function split_at_guards(Function function) {
  function.body = GuardSplitter().split(std::move(function.body), function.tasks);
  return function;
}

}  // namespace braze
