// Most tiles lie inside their tensor, and below a causal mask's diagonal. For those, one test that
// all threads share replaces a test and a select for each element.

#include <algorithm>

#include "lowering/block_prover.h"
#include "lowering/passes.h"

namespace braze {
namespace {

/// The variables of `stmt`, if it is a nest of stores whose loops have fixed lengths.
std::optional<Axes> loops_of_tile(const Stmt& stmt) {
  Axes loops;
  bool is_tile = true;
  for_each_stmt({stmt}, [&](const Stmt& part) {
    const auto* loop = std::get_if<Loop>(&part);
    if (loop != nullptr) loops.push_back(loop->variable);
    is_tile = is_tile && (loop != nullptr ? extent_of(loop->variable).constant().has_value()
                                          : std::holds_alternative<Store>(part));
  });
  return is_tile && !loops.empty() ? std::optional(loops) : std::nullopt;
}

/// Removes the tests that can be decided for a whole tile, and collects what that assumes.
class TestRemover {
 public:
  explicit TestRemover(Axes loops) : prover_(std::move(loops)) {}

  void remove_from(Stmt& stmt) {
    if (auto* loop = std::get_if<Loop>(&stmt)) {
      for (Stmt& part : loop->body) remove_from(part);
      return;
    }
    auto& store = std::get<Store>(stmt);
    store.value = rewriter_(store.value);
    remove_from(store.guard);
  }

  [[nodiscard]] Guard assumed() const { return simplify_guard(assumed_); }

 private:
  bool assume(const Slack& slack) {
    if (!slack || prove_at_most(*slack, -1)) return false;
    assumed_.push_back(*slack);
    return true;
  }

  void remove_from(Guard& guard) {
    std::erase_if(guard, [&](const Index& slack) { return assume(prover_.least(slack)); });
  }

  Expr without_test(const Expr& e) {
    if (e->kind == ExprKind::Load && e->operands.empty()) {
      ExprNode node = *e;
      remove_from(node.guard);
      return Expr(std::move(node));
    }
    // A select that has a number on one side is a mask, which the other side usually passes.
    for (const bool passes : {true, false}) {
      if (e.is(Op::Select) && e[passes ? 2 : 1]->kind == ExprKind::Literal &&
          assume(prover_.is(e[0], passes)))
        return e[passes ? 1 : 2];
    }
    return e;
  }

  BlockProver prover_;
  Guard assumed_;
  Rewriter rewriter_{[this](const Expr& e) { return without_test(e); }};
};

void add_branches(Block& block) {
  for (Stmt& stmt : block) {
    if (const auto loops = loops_of_tile(stmt)) {
      Stmt whole = stmt;
      TestRemover remover(*loops);
      remover.remove_from(whole);
      if (const Guard fits = remover.assumed(); !fits.empty() && !never_holds(fits))
        stmt = Conditional{fits, {std::move(whole)}, {std::move(stmt)}};
    } else if (auto* loop = std::get_if<Loop>(&stmt); loop && !loop->binding.is_bound()) {
      add_branches(loop->body);
    } else if (auto* branch = std::get_if<Conditional>(&stmt)) {
      add_branches(branch->body);
    }
  }
}

}  // namespace

Function branch_on_whole_tiles(Function function) {
  // Only a team that works in shared memory has tiles large enough to repay the second copy.
  if (shared_bytes(function) > 0) add_branches(function.body);
  return function;
}

}  // namespace braze
