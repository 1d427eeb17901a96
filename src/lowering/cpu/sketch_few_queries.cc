// A decoding step reads each key and value once, so memory sets its speed. The queries that share
// their keys are the rows of a register tile, and the lanes run along the features. A task's loops
// are
//
//   for each few keys: multiply them by every row
//   for each row: take the softmax, with the keys in the lanes
//   for each few vectors of features: sum the weighted values for every row

#include <algorithm>

#include "ir/kernel/attention.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

/// The most terms that one float accumulator takes in a row.
constexpr int64_t kLongestSum = 128;

class FewQueriesSketch {
 public:
  explicit FewQueriesSketch(Sketch& sketch)
      : sketch_(sketch),
        stages_(sketch.kernel().stages),
        all_(sketch.all_stages()),
        keys_(stages_[kPeak].reduced[0]),
        depth_(contiguous_axis(kProduct, stages_[kProduct].reduced)),
        features_(contiguous_axis(kMix, stages_[kMix].axes)) {}

  [[nodiscard]] bool fits() const {
    return depth_ && features_ && !contains(sketch_.kernel().outer, *features_) &&
           stages_[kProduct].reduced.size() == 1;
  }

  void run() {
    order_tasks();
    const std::vector<std::string> rows = unroll_rows();
    const int lanes = sketch_.lanes();
    const int sums = (sketch_.target().vector_registers - 4) / height_;

    const StageNames product = {all_[kProduct]};
    const int keys = sketch_.choose("keys", sums >= 4 ? 4 : std::min(sums, 2), {1, 2, 4, 8});
    sketch_.add(product, Unroll{name_of(keys_), unrolled(keys)});
    sketch_.add(product, Reorder{{name_of(*depth_)}});
    sketch_.add(product, Vectorize{name_of(*depth_), lanes});

    for (const AttentionStage stage : {kScore, kPeak, kWeight, kTotal})
      sketch_.add({all_[stage]}, Vectorize{name_of(keys_), lanes});

    const StageNames mix = {all_[kMix]};
    const int vectors = sketch_.choose("feature_vectors",
                                       sums >= 8   ? 8
                                       : sums >= 4 ? 4
                                                   : std::min(sums, 2),
                                       {1, 2, 4, 8});
    Reorder order;
    const std::string run = sketch_.block(mix, keys_, kLongestSum, &order.loops);
    order.loops.push_back(name_of(*features_));
    order.loops.insert(order.loops.end(), rows.begin(), rows.end());
    order.loops.push_back(run);
    sketch_.add(mix, order);
    sketch_.add(mix, Vectorize{name_of(*features_), lanes, unrolled(vectors)});
    if (run != name_of(keys_)) sketch_.add(mix, Subtotal{run});

    const int ahead = stream_bytes(sketch_);
    sketch_.stream(product[0], sketch_.scheduled(product[0]).stage.value[1], name_of(keys_), ahead);
    sketch_.stream(mix[0], sketch_.scheduled(mix[0]).stage.value[1], run, ahead);

    for (size_t i = kAttentionStages; i < all_.size(); ++i) {
      if (sketch_.has_loop(all_[i], name_of(*features_)))
        sketch_.add({all_[i]}, Vectorize{name_of(*features_), lanes});
    }
    const LoopLevel tasks = sketch_.outer_level(all_[kPeak], rows);
    sketch_.share_alike(tasks, tasks);
    for (const AttentionStage stage : {kPeak, kTotal})
      sketch_.add({all_[stage]}, Share{{name_of(keys_)}});
  }

 private:
  /// The one of `axes` along which the keys or the values of `product` are contiguous.
  [[nodiscard]] std::optional<Index> contiguous_axis(AttentionStage product,
                                                     const Axes& axes) const {
    for (const Expr& read : loads_of(stages_[product].value[1])) {
      for (const Index& axis : axes) {
        if (coefficient_of(read->indices[0], axis) == Index(1)) return axis;
      }
    }
    return std::nullopt;
  }

  /// Makes each task's keys follow those of the task before in memory, where they can.
  void order_tasks() {
    Axes tasks = sketch_.kernel().outer;
    const auto walks_keys = [&](const Index& axis) { return mentions(extent_of(keys_), axis); };
    const auto pieces = std::ranges::find_if(tasks, walks_keys);
    if (pieces == tasks.end()) return;
    const auto queries =
        std::find_if(pieces, tasks.end(), [&](auto& axis) { return is_query(axis); });
    std::rotate(pieces, pieces + 1, queries);
    for (size_t i = 0; i < all_.size(); ++i) put_before_own_axes(i, tasks);
  }

  /// Makes `outer` the last of the stage's outer loops.
  void put_before_own_axes(size_t stage, const Axes& outer) {
    Reorder order;
    for (const Index& axis : outer) order.loops.push_back(name_of(axis));
    for (const Index& axis : stages_[stage].all_axes()) {
      if (!contains(sketch_.kernel().outer, axis)) order.loops.push_back(name_of(axis));
    }
    sketch_.add({all_[stage]}, order);
  }

  [[nodiscard]] bool is_query(const Index& axis) const {
    return !mentions(stages_[kProduct].value[1], axis) && !mentions(stages_[kMix].value[1], axis);
  }

  /// Picks the outer axis whose queries share a task, if any does, and returns its loop.
  std::vector<std::string> unroll_rows() {
    Axes sharing = sketch_.kernel().outer;
    std::erase_if(sharing, [&](const Index& axis) {
      return !is_query(axis) || !prove_at_most(extent_of(axis), kMostSharingQueries);
    });
    if (sharing.empty()) return {};
    // A symbolic number of queries is usually 1.
    const Index row = std::ranges::max(
        sharing, {}, [](const Index& axis) { return estimate(extent_of(axis), 1); });
    height_ = static_cast<int>(std::max<int64_t>(extent_of(row).constant().value_or(1), 1));
    for (size_t i = 0; i < all_.size(); ++i) put_before_own_axes(i, {row});
    sketch_.add({all_.begin(), all_.begin() + kAttentionStages},
                Unroll{name_of(row), unrolled(height_)});
    return {name_of(row)};
  }

  Sketch& sketch_;
  const std::vector<Stage>& stages_;
  StageNames all_;
  Index keys_;
  std::optional<Index> depth_;
  std::optional<Index> features_;
  /// The rows of a register tile.
  int height_ = 1;
};

}  // namespace

void sketch_few_queries(Sketch& sketch) {
  FewQueriesSketch few(sketch);
  few.fits() ? few.run() : sketch_sweeps(sketch);
}

}  // namespace braze::cpu
