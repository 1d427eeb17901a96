#include "lowering/storage.h"

#include <algorithm>

#include "ir/graph/access.h"

namespace braze {
namespace {

/// `uses` has the subscripts of each access to the local, the producer's first.
FoldedStorage fold_at(const Nest& nest, size_t place, int depth,
                      const std::vector<Position>& uses) {
  const ScheduledStage& producer = nest.stages[place];
  FoldedStorage fold{place, depth, {}, {}, {}};
  for (int level = 0; level < std::ssize(producer.loops); ++level) {
    const NestLoop& loop = producer.loops[level];
    if (level < depth || (loop.binding.is_bound() && !producer.padding))
      fold.shared.push_back(loop.variable);
  }

  // The subscript of the vector loop, or else of the innermost, is the contiguous one.
  const std::vector<Index>& subscripts = producer.stage.subscripts;
  std::vector<NestLoop> inner(producer.loops.begin() + depth, producer.loops.end());
  const auto vector =
      std::ranges::find_if(inner, [](auto& loop) { return loop.stepping.lanes > 1; });
  if (vector != inner.end()) std::rotate(vector, vector + 1, inner.end());
  for (const NestLoop& loop : inner) {
    for (size_t i = 0; i < subscripts.size(); ++i) {
      if (!mentions(subscripts[i], loop.variable)) continue;
      std::erase(fold.order, i);
      fold.order.push_back(i);
    }
  }
  for (const size_t i : fold.order) {
    const Index& whole = nest.buffers[producer.stage.buffer].shape[i];
    // A GPU's loops may run to their bounds, whatever their extents.
    int64_t last = 0;
    for (const Position& use : std::span(uses).first(nest.team ? uses.size() : 1)) {
      last = std::max(last, interval_of(fold.within(use[i])).max);
    }
    const bool is_split_part =
        nest.team || fold.within(subscripts[i]) != subscripts[i] || mentions_variables(whole);
    fold.shape.push_back(is_split_part && last != Interval::kNoMax ? last + 1 : whole);
  }
  if (fold.shape.empty()) return fold;
  Index& row = fold.shape.back();
  row = row + producer.padding.value_or(0);
  // On a CPU, pad each row to whole vectors.
  if (const int lanes = inner.back().stepping.lanes;
      !nest.team && (fold.shape.size() > 1 || producer.stage.combiner) && !inner.back().is_reduced)
    row = ceil_div(row, lanes) * lanes;
  return fold;
}

}  // namespace

Index FoldedStorage::within(Index subscript) const {
  for (const Index& axis : shared)
    subscript = subscript - coefficient_of(subscript, axis).value_or(0) * axis;
  return subscript;
}

Index FoldedStorage::offset(const std::vector<Index>& subscripts) const {
  Position position;
  for (const size_t i : order) position.push_back(within(subscripts[i]));
  return flatten(position, shape);
}

FoldedStorage fold_storage(const Nest& nest, size_t place) {
  const ScheduledStage& producer = nest.stages[place];
  int depth = producer.first_reduced();
  std::vector<Position> uses = {producer.stage.subscripts};
  for (size_t later = place + 1; later < nest.stages.size(); ++later) {
    for (const Expr& read : loads_of(nest.stages[later].stage.value)) {
      if (read->number != producer.stage.buffer) continue;
      depth = std::min(depth, nest.common_depth(place, later));
      uses.push_back(read->indices);
    }
  }
  return fold_at(nest, place, depth, uses);
}

FoldedStorage fold_subtotal(const Nest& nest, size_t place, int depth) {
  return fold_at(nest, place, depth, {nest.stages[place].stage.subscripts});
}

}  // namespace braze
