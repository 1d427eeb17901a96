#include <algorithm>
#include <set>
#include <utility>

#include "lowering/passes.h"

namespace braze {
namespace {

/// The one local that `loop` folds into, if that is all that it does.
std::optional<BufferId> folded_local(const Loop& loop, const std::vector<Buffer>& buffers) {
  std::set<BufferId> own;
  std::set<BufferId> changed;
  bool may_skip = true;
  for_each_stmt(loop.body, [&](const Stmt& stmt) {
    if (const auto* allocate = std::get_if<Allocate>(&stmt)) own.insert(allocate->buffer);
    const auto* store = std::get_if<Store>(&stmt);
    if (store == nullptr) return;
    if (!own.contains(store->buffer)) changed.insert(store->buffer);
    may_skip =
        may_skip && (own.contains(store->buffer) || store->combiner) && !may_fault(store->value);
  });
  may_skip = may_skip && changed.size() == 1 && buffers[*changed.begin()].storage == Storage::Local;
  return may_skip ? std::optional(*changed.begin()) : std::nullopt;
}

/// Holds in a lane where some of `values` depends on `local`. Nothing unless each reads it only on
/// one side of a select, whose condition reads no local.
std::optional<Expr> where_read(const std::vector<Expr>& values, BufferId local,
                               const std::vector<Buffer>& buffers) {
  std::optional<Expr> any;
  ExprSet reads_local;
  ExprSet is_unsettled;
  for (const Expr& e : subexpressions(values)) {
    const auto any_operand_in = [&](const ExprSet& set) {
      return std::ranges::any_of(e->operands, [&](const Expr& x) { return set.contains(x); });
    };
    const bool is_load = e->kind == ExprKind::Load;
    if (any_operand_in(is_unsettled) || (is_load && buffers[e->number].storage == Storage::Local))
      is_unsettled.insert(e);
    if (e.is(Op::Select) && !is_unsettled.contains(e[0]) &&
        reads_local.contains(e[1]) != reads_local.contains(e[2])) {
      const Expr takes = reads_local.contains(e[1]) ? e[0] : ~e[0];
      any = any ? *any | takes : takes;
    } else if (any_operand_in(reads_local) || (is_load && e->number == local)) {
      reads_local.insert(e);
    }
  }
  const bool is_always_read =
      std::ranges::any_of(values, [&](const Expr& e) { return reads_local.contains(e); });
  return is_always_read ? std::nullopt : any;
}

void skip_in(Block& block, const std::vector<Buffer>& buffers) {
  // Only a block's last loop is followed by nothing but stores.
  std::vector<Expr> later;
  bool is_last = true;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    if (const auto* store = std::get_if<Store>(&*stmt)) later.push_back(store->value);
    auto* loop = std::get_if<Loop>(&*stmt);
    if (loop == nullptr) continue;
    skip_in(loop->body, buffers);
    const auto local = std::exchange(is_last, false) && !later.empty()
                           ? folded_local(*loop, buffers)
                           : std::nullopt;
    const auto declares_it = [&](const Stmt& other) {
      const auto* allocate = std::get_if<Allocate>(&other);
      return allocate != nullptr && allocate->buffer == local;
    };
    if (local && std::ranges::any_of(block, declares_it))
      loop->condition = where_read(later, *local, buffers);
  }
}

}  // namespace

Function skip_unread_folds(Function function) {
  skip_in(function.body, function.buffers);
  return function;
}

}  // namespace braze
