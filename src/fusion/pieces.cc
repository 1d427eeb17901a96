#include "fusion/pieces.h"

#include <algorithm>
#include <cmath>

#include "fusion/column_sums.h"
#include "ir/graph/access.h"
#include "ir/kernel/back_to_back.h"
#include "ir/kernel/estimate.h"
#include "ir/kernel/matmul.h"
#include "target/kernel_cost.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

/// On a CPU, a long reduction is split if its kernel has fewer independent pieces than this.
constexpr double kEnoughPieces = 8;
/// The size of a piece. It is fixed, so that the order of additions does not depend on the number
/// of threads.
constexpr int64_t kPieceElements = 16384;
/// On a GPU, a block takes this many columns.
constexpr int kBlockColumns = 32;

struct Cut {
  Index axis;
  Index step;
};

/// The one of `axes` along which some access has the longest stride.
Index slowest_axis(const Axes& axes, const std::vector<Access>& accesses) {
  return std::ranges::max(axes, {}, [&](const Index& axis) {
    double longest = 0;
    for (const Access& access : accesses)
      longest = std::max(longest, estimate(coefficient_of(access.offset, axis).value_or(0)));
    return longest;
  });
}

/// Steps that are multiples of `least`, and that make at most `pieces` pieces of `axis`.
Cut evenly(const Index& axis, int64_t pieces, int64_t least) {
  return {axis, max(ceil_div(extent_of(axis), pieces * least), 1) * least};
}

/// If only the first sweep of `draft` has inner axes, and it is long.
std::optional<Cut> cut_sweep(const Draft& draft, const Target& target) {
  const Axes outer = common_axes(draft);
  const auto reduction =
      std::ranges::find_if(draft, [](auto& s) { return s.combiner.has_value(); });
  if (reduction == draft.end() || !same_axes(reduction->axes, outer)) return std::nullopt;

  Sweep sweep{reduction->all_axes(), reduction->reduced, {}};
  const std::vector<int> depths = reduction_depths(summaries_of(draft));
  for (size_t i = 0; i < draft.size(); ++i) {
    const Stage& stage = draft[i];
    if (depths[i] > 0 && stage.all_axes().size() == outer.size()) continue;
    if (depths[i] > 0 || stage.is_contraction() || !same_axes(stage.all_axes(), sweep.axes) ||
        (stage.combiner && stage.axes.size() > outer.size())) {
      return std::nullopt;
    }
    for (const Access& access : accesses_of(stage, std::not_fn(is_local)))
      sweep.accesses.push_back(access);
  }
  const VectorPlan plan =
      plan_vectors(outer, {sweep}, target.is_gpu() ? kBlockColumns : 8, target.machine);
  // A symbolic number of rows is presumed to be large. On a GPU a symbolic number of columns is
  // not, since columns seldom fill the device, and nor is one of very long rows.
  const bool gpu_columns = target.is_gpu() && plan.outer_axis;
  const bool is_open =
      !product(extents_of(outer)).constant() && !gpu_columns && !presumes_few_rows(sweep, target);
  const double enough = target.is_gpu() ? 2 * target.multiprocessors : kEnoughPieces;
  // A CPU's piece takes every outer point, and a GPU's those of one block.
  const Index points =
      target.is_gpu() ? product(extents_of(reduction->reduced)) * (gpu_columns ? kBlockColumns : 1)
                      : product(extents_of(sweep.axes));
  if (is_open || estimate_parallelism(outer, plan) >= enough ||
      prove_at_most(points, 4 * kPieceElements)) {
    return std::nullopt;
  }
  const Index axis = slowest_axis(sweep.reduced, sweep.accesses);
  const int64_t others = std::llround(estimate(points) / std::max(estimate(extent_of(axis)), 1.0));
  return Cut{axis, std::max<int64_t>(kPieceElements / std::max<int64_t>(others, 1), 1)};
}

/// If a GPU's product has too few tiles. cuBLASLt cuts its own products.
std::optional<Cut> cut_product(const Draft& draft, const Target& target) {
  constexpr int64_t kTileElements = 4096;
  constexpr int64_t kShortestPiece = 512;
  const Stage& stage = draft[0];
  const auto elements = product(extents_of(stage.axes)).constant();
  const Index depth = product(extents_of(stage.reduced));
  Stage stored = stage;
  stored.subscripts = draft.back().subscripts;
  const auto matmul = draft.size() == 2 ? find_matmul(stored) : std::nullopt;
  if (!elements || prove_at_most(depth, 4 * kShortestPiece) ||
      (matmul && matmul->dtype == draft.back().value->dtype))
    return std::nullopt;
  const int64_t pieces =
      2 * kTileElements * target.multiprocessors / std::max(*elements, kTileElements);
  if (pieces < 4) return std::nullopt;
  const Index axis = slowest_axis(stage.reduced, accesses_of(stage, std::not_fn(is_local)));
  const double others = estimate(depth) / std::max(estimate(extent_of(axis)), 1.0);
  return evenly(axis, pieces, std::llround(std::ceil(kShortestPiece / std::max(others, 1.0))));
}

/// If a GPU's attention has few queries and many keys, as in decoding.
std::optional<Cut> cut_keys_for_gpu(const Draft& draft, const BackToBack& form,
                                    const Target& target) {
  constexpr int64_t kQueriesInABlock = 64;
  constexpr int64_t kKeysInAPiece = 256;
  const Axes outer = common_axes(draft);
  const Index queries = extent_of(find_row_axis(draft, outer).value());
  const Index& key = form.middle;
  const double blocks =
      estimate(product(extents_of(outer)), 1) / std::max(estimate(queries, 1), 1.0);
  // The second kernel has a thread for each element of the mix, and no place for other results.
  const auto is_of_the_mix = [&](const Stage& s) {
    return same_axes(s.axes, draft[form.closers[0]].axes);
  };
  if (!prove_at_most(queries, kQueriesInABlock) ||
      prove_at_most(extent_of(key), 2 * kKeysInAPiece) || blocks >= 2 * target.multiprocessors ||
      !std::ranges::all_of(std::span(draft).subspan(form.tile_stages()), is_of_the_mix))
    return std::nullopt;
  return Cut{key, kKeysInAPiece};
}

/// If a CPU's attention may have few queries and many keys. Its heads alone would then be too few
/// tasks. A run with more queries takes the keys in one piece.
std::optional<Cut> cut_keys_for_cpu(const Draft& draft, const Index& key) {
  constexpr int64_t kKeysInAPiece = 128;
  constexpr double kEnoughHeads = 256;
  Axes heads = common_axes(draft);
  const auto query = find_row_axis(draft, heads);
  const Index queries = query && !extent_of(*query).constant() ? extent_of(*query) : 1;
  const Index& keys = extent_of(key);
  if (queries != 1) std::erase(heads, *query);
  if (keys == queries || prove_at_most(keys, 4 * kKeysInAPiece) ||
      prove_at_most(kFewQueries + 1, queries) ||
      (queries == 1 && query && !prove_at_most(extent_of(*query), kMostSharingQueries)) ||
      estimate(product(extents_of(heads)), 1) >= kEnoughHeads)
    return std::nullopt;
  const Index has_few = min(max(kFewQueries + 1 - queries, 0), 1);
  const Index pieces = 1 + has_few * max(keys / kKeysInAPiece, 1);
  return Cut{key, max(ceil_div(keys, pieces), 1)};
}

std::optional<Cut> find_cut(const Draft& draft, const Target& target) {
  if (const auto form = find_back_to_back(draft)) {
    if (!form->online) return std::nullopt;
    return target.is_gpu() ? cut_keys_for_gpu(draft, *form, target)
                           : cut_keys_for_cpu(draft, form->middle);
  }
  if (!target.is_gpu()) return cut_sweep(draft, target);
  if (draft[0].is_contraction()) return cut_product(draft, target);
  if (const auto sums = find_column_sums(draft)) {
    // The pieces together hold about as many sums as the card has registers to spare.
    constexpr int64_t kSumsPerCore = 9216;
    constexpr int64_t kFewestRows = 4;
    const int64_t columns = interval_of(extent_of(sums->column)).max;
    return evenly(sums->row, kSumsPerCore * target.multiprocessors / columns, kFewestRows);
  }
  return cut_sweep(draft, target);
}

/// Makes the `folds` of an attention's pieces weigh each piece by its peak.
void weigh_pieces(const Draft& whole, const BackToBack& form, Draft& folds, const Target& target) {
  const auto fold_of = [&](size_t place) -> Stage& {
    return *std::ranges::find(folds, whole[place].buffer, &Stage::buffer);
  };
  const auto& [peak, weight, sums] = form.online.value();
  const Expr factor = rescaling(whole[weight].value, fold_of(peak).value, result_of(whole[peak]));
  for (const size_t sum : sums) fold_of(sum).value = fold_of(sum).value * factor;
  if (!target.is_gpu()) return;
  for (const size_t fold : {peak, sums[0]}) fold_of(fold).axes = whole[form.closers[0]].axes;
}

}  // namespace

std::vector<Draft> split_long_reductions(Draft draft, const Target& target,
                                         std::vector<Slot>& tensors) {
  const auto cut = find_cut(draft, target);
  if (!cut) return {std::move(draft)};
  const auto& [axis, step] = *cut;
  const Index& length = extent_of(axis);
  const Index piece = variable("$piece", ceil_div(length, step));
  const Index within = step == 1 ? 0 : variable("$within", min(step, length - piece * step));

  Draft partial;
  Draft partial_stores;
  Draft final;
  for (const Stage& stage : draft) {
    if (!contains(stage.all_axes(), axis)) {
      final.push_back(stage);
      continue;
    }
    Stage part = substitute(stage, {{name_of(axis), piece * step + within}});
    if (contains(stage.reduced, axis)) {
      std::erase(part.reduced, piece);
      part.axes.insert(part.axes.begin(), piece);
      if (part.reduced.empty()) part.combiner.reset();
      const auto tensor = static_cast<TensorId>(tensors.size());
      const DType dtype = stage.value->dtype;
      tensors.push_back({Slot::Kind::Temporary, dtype, extents_of(part.axes)});
      const Index offset = flatten(part.axes, extents_of(part.axes));
      partial_stores.push_back(elementwise(tensor, {offset}, part.axes, result_of(part)));
      final.push_back(
          {stage.buffer, {}, stage.axes, {piece}, stage.combiner, load(tensor, dtype, {offset})});
    }
    partial.push_back(std::move(part));
  }
  if (const auto form = find_back_to_back(draft)) weigh_pieces(draft, *form, final, target);
  partial.insert(partial.end(), partial_stores.begin(), partial_stores.end());
  return {std::move(partial), std::move(final)};
}

}  // namespace braze
