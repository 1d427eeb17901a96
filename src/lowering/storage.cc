#include "lowering/storage.h"

#include <algorithm>
#include <numeric>

#include "ir/graph/access.h"

namespace braze {
namespace {

/// A greater bound says nothing about memory, and a product of such bounds may overflow.
constexpr int64_t kLongestBound = INT32_MAX;

/// The digits that the producer's bound loops take out of the subscripts of a thread's own local.
std::vector<FoldedStorage::Gap> find_gaps(const FoldedStorage& fold,
                                          const ScheduledStage& producer) {
  std::vector<FoldedStorage::Gap> gaps;
  const Position& subscripts = producer.stage.subscripts;
  for (const NestLoop& loop : producer.loops) {
    for (size_t i = 0; i < subscripts.size() && loop.binding.is_bound(); ++i) {
      const int64_t stride =
          coefficient_of(subscripts[i], loop.variable).value_or(0).constant().value_or(0);
      const int count = loop.binding.count;
      if (stride > 0 && prove_at_most(fold.within(subscripts[i]) % (stride * count), stride - 1))
        gaps.push_back({i, stride, count});
    }
  }
  std::ranges::sort(gaps, std::greater(), &FoldedStorage::Gap::stride);
  return gaps;
}

/// Where `column` of `row` lies once the row's pieces are rotated. Any 8 neighbouring rows then
/// have one piece in different banks. Rows of an odd number of pieces have that already, rows of
/// twice an odd number need a rotation among 2 pieces every 4 rows, and so on.
Index swizzled(const Index& row, const Index& column, const Index& length, int piece) {
  constexpr int64_t kPiecesInALine = 8;
  if (!length.constant() || length % piece != 0) return column;
  const int64_t cycle = std::gcd(*length.constant() / piece, kPiecesInALine);
  const Index number = column / piece;
  const Index turned = (number + row / (kPiecesInALine / cycle)) % cycle;
  return (number / cycle * cycle + turned) * piece + column % piece;
}

/// `uses` has the subscripts of each access to the local, the producer's first.
FoldedStorage fold_at(const Nest& nest, size_t place, int depth,
                      const std::vector<Position>& uses) {
  const ScheduledStage& producer = nest.stages[place];
  FoldedStorage fold{place, depth, {}, {}, {}};
  for (int level = 0; level < std::ssize(producer.loops); ++level) {
    const NestLoop& loop = producer.loops[level];
    if (level < depth || (loop.binding.is_bound() && !producer.published))
      fold.shared.push_back(loop.variable);
  }
  if (!producer.published) fold.gaps = find_gaps(fold, producer);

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
      last = std::max(last, interval_of(fold.coordinate(use, i)).max);
    }
    const bool is_split_part =
        nest.team || fold.within(subscripts[i]) != subscripts[i] || mentions_variables(whole);
    fold.shape.push_back(is_split_part && last < kLongestBound ? last + 1 : fixed_bound(whole));
  }
  if (const auto ahead = producer.pipelined_loop()) {
    fold.depth = *ahead;
    fold.copies = producer.loops[*ahead].pipeline_depth;
    fold.copy = producer.loops[*ahead].variable % fold.copies;
  }
  if (fold.shape.empty()) return fold;
  Index& row = fold.shape.back();
  const Publish layout = producer.published.value_or(Publish());
  row = row + layout.padding;
  if (layout.is_swizzled) fold.piece = kVectorAlignment / size_of(producer.stage.value->dtype);
  // On a CPU, pad each row to whole vectors.
  if (const int lanes = inner.back().stepping.lanes;
      !nest.team && (fold.shape.size() > 1 || producer.stage.combiner) && !inner.back().is_reduced)
    row = ceil_div(row, lanes) * lanes;
  return fold;
}

}  // namespace

Index fixed_bound(const Index& extent) {
  if (!mentions_variables(extent)) return extent;
  if (const int64_t most = interval_of(extent).max; most <= kLongestBound) return most;
  const Atom* atom = as_atom(extent);
  if (atom == nullptr || atom->kind != AtomKind::Min) return extent;
  const auto fixed = std::ranges::find_if_not(atom->args, mentions_variables);
  return fixed == atom->args.end() ? extent : *fixed;
}

Index FoldedStorage::within(Index subscript) const {
  for (const Index& axis : shared)
    subscript = subscript - coefficient_of(subscript, axis).value_or(0) * axis;
  return subscript;
}

Index FoldedStorage::coordinate(const std::vector<Index>& subscripts, size_t i) const {
  Index x = within(subscripts[i]);
  for (const auto& [subscript, stride, count] : gaps) {
    if (subscript == i) x = x / (stride * count) * stride + x % stride;
  }
  return x;
}

Index FoldedStorage::offset(const std::vector<Index>& subscripts) const {
  Position position;
  for (const size_t i : order) position.push_back(coordinate(subscripts, i));
  if (piece && position.size() > 1)
    position.back() = swizzled(position.end()[-2], position.back(), shape.back(), *piece);
  return flatten(position, shape) + (copies > 1 ? copy * product(shape) : 0);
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
