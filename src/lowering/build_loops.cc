#include <algorithm>
#include <map>

#include "ir/access.h"
#include "ir/cost.h"
#include "lowering/passes.h"

namespace braze {
namespace {

/// Where a local is declared, and how its subscripts become an offset.
struct Fold {
  size_t producer;
  int depth;
  /// The loops around the declaration, and those for whose iterations threads have their own
  /// copies. Their terms drop out of the subscripts.
  Axes shared;
  /// Subscripts from outermost to innermost, and their sizes.
  std::vector<size_t> order;
  Shape shape;

  [[nodiscard]] Index within(Index subscript) const {
    for (const Index& axis : shared)
      subscript = subscript - coefficient_of(subscript, axis).value_or(0) * axis;
    return subscript;
  }

  [[nodiscard]] Index offset(const std::vector<Index>& subscripts) const {
    Position position;
    for (const size_t i : order) position.push_back(within(subscripts[i]));
    return flatten(position, shape);
  }
};

int first_reduced(const Statement& statement) {
  return static_cast<int>(std::ranges::find(statement.loops, true, &NestLoop::is_reduced) -
                          statement.loops.begin());
}

Fold fold_storage(const Nest& nest, size_t place) {
  const Statement& producer = nest.statements[place];
  const BufferId buffer = producer.stage.buffer;
  Fold fold{place, first_reduced(producer), {}, {}, {}};
  std::vector<Position> uses = {producer.stage.subscripts};
  for (size_t later = place + 1; later < nest.statements.size(); ++later) {
    for (const Expr& read : loads_of(nest.statements[later].stage.value)) {
      if (read->number != buffer) continue;
      fold.depth = std::min(fold.depth, nest.common_depth(place, later));
      uses.push_back(read->indices);
    }
  }
  for (int depth = 0; depth < std::ssize(producer.loops); ++depth) {
    const NestLoop& loop = producer.loops[depth];
    if (depth < fold.depth || (loop.binding.is_bound() && !producer.padding))
      fold.shared.push_back(loop.variable);
  }

  // The subscript of the innermost loop is the contiguous one.
  const std::vector<Index>& subscripts = producer.stage.subscripts;
  for (const NestLoop& loop : std::span(producer.loops).subspan(fold.depth)) {
    for (size_t i = 0; i < subscripts.size(); ++i) {
      if (!mentions(subscripts[i], loop.variable)) continue;
      std::erase(fold.order, i);
      fold.order.push_back(i);
    }
  }
  for (const size_t i : fold.order) {
    const Index& whole = nest.buffers[buffer].shape[i];
    // A GPU's loops may run to their bounds, whatever their extents.
    int64_t last = 0;
    for (const Position& use : std::span(uses).first(nest.team ? uses.size() : 1)) {
      last = std::max(last, interval_of(fold.within(use[i])).max);
    }
    const bool is_tile =
        nest.team || fold.within(subscripts[i]) != subscripts[i] || mentions_variables(whole);
    fold.shape.push_back(is_tile && last != Interval::kNoMax ? last + 1 : whole);
  }
  if (producer.padding && !fold.shape.empty())
    fold.shape.back() = fold.shape.back() + *producer.padding;
  return fold;
}

Index estimate_cycles(const Nest& nest) {
  constexpr int kTicksPerCycle = 16;
  constexpr int kInstructionTicks = 8;
  constexpr int kAccessTicks = 24;
  Index ticks = 0;
  for (const auto& [stage, loops, shared_depth, parallel_depth, padding] : nest.statements) {
    int64_t cost = kInstructionTicks;
    if (!stage.is_contraction) {
      cost =
          cost * total_cost(stage.value) + kAccessTicks * (std::ssize(loads_of(stage.value)) + 1);
    }
    // An uneven extent counts as its first value.
    Substitution first;
    Index points = 1;
    for (const NestLoop& loop : loops) {
      points = points * substitute(extent_of(loop.variable), first);
      first.emplace(name_of(loop.variable), 0);
      cost = (cost + loop.tiling.lanes - 1) / loop.tiling.lanes;
    }
    ticks = ticks + points * cost;
  }
  return ticks / kTicksPerCycle;
}

class LoopBuilder {
 public:
  explicit LoopBuilder(const Nest& nest) : nest_(nest), buffers_(nest.buffers) {
    for (size_t place = 0; place < nest.statements.size(); ++place) {
      const BufferId buffer = nest.statements[place].stage.buffer;
      if (buffers_[buffer].storage == Storage::Local)
        folds_.emplace(buffer, fold_storage(nest, place));
      targets_.push_back(buffer);
    }
  }

  Function build() && {
    const Statement& first = nest_.statements[0];
    Axes tasks;
    for (int depth = 0; depth < first.parallel_depth; ++depth)
      tasks.push_back(first.loops[depth].variable);
    Block body = block(0, nest_.statements.size(), first.parallel_depth);
    return {nest_.name,
            std::move(buffers_),
            std::move(tasks),
            std::move(body),
            nest_.packings,
            estimate_cycles(nest_),
            0,
            nest_.team,
            {simplify_guard(nest_.precondition.sizes), nest_.precondition.is_aligned}};
  }

 private:
  /// Statements [begin, end), which share the loops outside `depth`.
  Block block(size_t begin, size_t end, int depth) {
    Block out;
    std::vector<size_t> published;
    for (const auto& [buffer, fold] : folds_) {
      if (fold.depth != depth || fold.producer < begin || fold.producer >= end) continue;
      const bool is_shared = nest_.statements[fold.producer].padding.has_value();
      out.emplace_back(Allocate{buffer, product(fold.shape), std::nullopt, is_shared});
      if (is_shared) published.push_back(fold.producer);
    }
    // Statements before this one have passed a barrier.
    size_t visible = begin;
    while (begin < end) {
      size_t next = begin + 1;
      while (next < end && nest_.statements[next].shared_depth > depth) ++next;
      if (std::ranges::any_of(published, [&](size_t producer) {
            return producer >= visible && is_read(producer, begin, next);
          })) {
        out.emplace_back(Barrier{});
        visible = begin;
      }
      if (depth == std::ssize(nest_.statements[begin].loops)) {
        const Stage& stage = nest_.statements[begin].stage;
        out.emplace_back(
            Store{targets_[begin], offset_of(stage), flat_(stage.value), stage.combiner});
      } else {
        add_loop(begin, next, depth, out);
      }
      begin = next;
    }
    // The next iteration overwrites what others may still be reading.
    if (!published.empty() && depth > nest_.statements[0].parallel_depth)
      out.emplace_back(Barrier{});
    return out;
  }

  [[nodiscard]] bool is_read(size_t producer, size_t begin, size_t end) const {
    return std::ranges::any_of(
        std::span(nest_.statements).subspan(begin, end - begin), [&](const Statement& reader) {
          return reads(reader.stage, nest_.statements[producer].stage.buffer);
        });
  }

  void add_loop(size_t begin, size_t end, int depth, Block& out) {
    Block after;
    const std::vector<BufferId> outer_targets = targets_;
    for (size_t place = begin; place < end; ++place) {
      const Statement& statement = nest_.statements[place];
      const Stage& stage = statement.stage;
      if (!stage.combiner) continue;
      const DType dtype = stage.value->dtype;
      const auto fill = [&](BufferId buffer, const Expr& value, std::optional<Op> combiner) {
        return over_elements(statement, depth, Store{buffer, offset_of(stage), value, combiner});
      };
      const Expr identity = identity_of(*stage.combiner, dtype);
      if (depth == first_reduced(statement)) {
        out.push_back(fill(stage.buffer, identity, {}));
        const bool by_team = std::ranges::any_of(
            statement.loops, [](auto& l) { return l.is_reduced && l.binding.is_bound(); });
        if (by_team && stage.is_scan) {
          carry_ = add_scalar("carry", identity, out);
        } else if (by_team) {
          after.emplace_back(
              Combine{stage.buffer, product(folds_.at(stage.buffer).shape), *stage.combiner});
        }
      }
      if (stage.is_scan && statement.loops[depth].binding.is_bound())
        start_members(statement, depth, out);
      if (!statement.loops[depth].subtotals) continue;
      const BufferId subtotal =
          add_local("subtotal", dtype, product(folds_.at(stage.buffer).shape), out);
      out.push_back(fill(subtotal, identity, {}));
      after.insert(after.begin(), fill(targets_[place], load(subtotal, dtype, {offset_of(stage)}),
                                       stage.combiner));
      targets_[place] = subtotal;
    }
    const NestLoop& loop = nest_.statements[begin].loops[depth];
    out.emplace_back(Loop{loop.variable, block(begin, end, depth + 1), loop.tiling, loop.binding});
    out.insert(out.end(), after.begin(), after.end());
    targets_ = outer_targets;
  }

  /// Each member first folds its own steps of a scan, so that all can learn where to start from.
  void start_members(const Statement& statement, int depth, Block& out) {
    const Stage& stage = statement.stage;
    const BufferId part = add_scalar("part", identity_of(*stage.combiner, stage.value->dtype), out);
    Stmt fold = Store{part, 0, stage.value, stage.combiner};
    for (int level = static_cast<int>(statement.loops.size()) - 1; level >= depth; --level) {
      const NestLoop& loop = statement.loops[level];
      fold = Loop{loop.variable, {std::move(fold)}, loop.tiling, loop.binding};
    }
    out.push_back(std::move(fold));
    out.emplace_back(Prefix{stage.buffer, part, carry_, *stage.combiner});
  }

  BufferId add_local(const char* name, DType dtype, const Index& size, Block& out) {
    const auto buffer = static_cast<BufferId>(buffers_.size());
    buffers_.push_back({fmt::format("{}{}", name, buffer), dtype, Storage::Local});
    out.emplace_back(Allocate{buffer, size});
    return buffer;
  }

  BufferId add_scalar(const char* name, const Expr& value, Block& out) {
    const BufferId buffer = add_local(name, value->dtype, 1, out);
    out.emplace_back(Store{buffer, 0, value});
    return buffer;
  }

  /// `stmt` within those loops of `statement`, from `depth` on, that are not reduced.
  static Stmt over_elements(const Statement& statement, int depth, Stmt stmt) {
    for (int level = static_cast<int>(statement.loops.size()) - 1; level >= depth; --level) {
      const NestLoop& loop = statement.loops[level];
      if (!loop.is_reduced)
        stmt = Loop{loop.variable, {std::move(stmt)}, loop.tiling, loop.binding};
    }
    return stmt;
  }

  [[nodiscard]] Index offset_of(const Stage& stage) const {
    const auto fold = folds_.find(stage.buffer);
    return fold == folds_.end() ? stage.subscripts[0] : fold->second.offset(stage.subscripts);
  }

  const Nest& nest_;
  std::vector<Buffer> buffers_;
  std::map<BufferId, Fold> folds_;
  /// For each statement, the buffer that it stores to at present.
  std::vector<BufferId> targets_;
  /// What a team's scan has folded in its rounds so far.
  BufferId carry_ = -1;
  Rewriter flat_{[this](const Expr& e) {
    const auto fold = folds_.find(static_cast<BufferId>(e->number));
    if (e->kind != ExprKind::Load || fold == folds_.end()) return e;
    return load(fold->first, e->dtype, {fold->second.offset(e->indices)});
  }};
};

}  // namespace

Function build_loops(const Nest& nest) { return LoopBuilder(nest).build(); }

}  // namespace braze
