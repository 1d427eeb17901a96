// A decoding step reads each key and value once, so memory sets its speed. The queries that share
// their keys are the rows of a register tile, and the lanes run along the features. A task's loops
// are
//
//   for each few keys: multiply them by every row
//   for each row: take the softmax, with the keys in the lanes
//   for each few vectors of features: sum the weighted values for every row

#include <algorithm>

#include "ir/kernel/back_to_back.h"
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
        form_(find_back_to_back(stages_).value()),
        keys_(form_.middle) {}

  /// Whether each product's shared operand is contiguous along one of its own axes.
  [[nodiscard]] bool fits() const {
    return std::ranges::all_of(form_.openers,
                               [&](size_t place) {
                                 return stages_[place].reduced.size() == 1 &&
                                        contiguous_axis(place);
                               }) &&
           std::ranges::all_of(form_.closers,
                               [&](size_t place) { return contiguous_axis(place).has_value(); });
  }

  void run() {
    order_tasks();
    const std::vector<std::string> rows = unroll_rows();
    for (size_t place = 0; place < form_.tile_stages(); ++place) {
      if (!stages_[place].is_contraction()) {
        sketch_.add({all_[place]}, Vectorize{name_of(keys_), sketch_.lanes()});
      } else if (contains(stages_[place].axes, keys_)) {
        tile_opener(place);
      } else {
        tile_closer(place, rows);
      }
    }
    const LoopLevel tasks = sketch_.outer_level(all_[0], rows);
    sketch_.share_alike(tasks, tasks);
    for (size_t place = 1; place < form_.tile_stages(); ++place) {
      if (stages_[place].combiner && !stages_[place].is_contraction() &&
          !stages_[place - 1].combiner)
        sketch_.add({all_[place]}, Share{{name_of(keys_)}});
    }
  }

 private:
  /// How many sums each row can keep in registers.
  [[nodiscard]] int sums() const { return (sketch_.target().vector_registers - 4) / height_; }

  void tile_opener(size_t place) {
    const StageNames product = {all_[place]};
    const std::string depth = name_of(stages_[place].reduced[0]);
    const int keys = sketch_.choose("keys", sums() >= 4 ? 4 : std::min(sums(), 2), {1, 2, 4, 8});
    sketch_.add(product, Unroll{name_of(keys_), unrolled(keys)});
    sketch_.add(product, Reorder{{depth}});
    sketch_.add(product, Vectorize{depth, sketch_.lanes()});
    stream(product[0], name_of(keys_));
  }

  void tile_closer(size_t place, const std::vector<std::string>& rows) {
    const StageNames mix = {all_[place]};
    const std::string features = name_of(contiguous_axis(place).value());
    const int vectors = sketch_.choose("feature_vectors",
                                       sums() >= 8   ? 8
                                       : sums() >= 4 ? 4
                                                     : std::min(sums(), 2),
                                       {1, 2, 4, 8});
    Reorder order;
    const std::string run = sketch_.block(mix, keys_, kLongestSum, &order.loops);
    order.loops.push_back(features);
    order.loops.insert(order.loops.end(), rows.begin(), rows.end());
    order.loops.push_back(run);
    sketch_.add(mix, order);
    sketch_.add(mix, Vectorize{features, sketch_.lanes(), unrolled(vectors)});
    if (run != name_of(keys_)) sketch_.add(mix, Subtotal{run});
    stream(mix[0], run);
    for (const std::string& result : std::span(all_).subspan(form_.tile_stages())) {
      if (sketch_.has_loop(result, features))
        sketch_.add({result}, Vectorize{features, sketch_.lanes()});
    }
  }

  void stream(const std::string& product, const std::string& loop) {
    sketch_.stream(product, sketch_.scheduled(product).stage.value[1], loop, stream_bytes(sketch_));
  }

  /// The product's own axis along which its keys or values are contiguous.
  [[nodiscard]] std::optional<Index> contiguous_axis(size_t product) const {
    for (const Expr& read : loads_of(stages_[product].value[1])) {
      for (const Index& axis : stages_[product].all_axes()) {
        if (axis != keys_ && !contains(sketch_.kernel().outer, axis) &&
            coefficient_of(read->indices[0], axis) == Index(1))
          return axis;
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
        std::find_if(pieces, tasks.end(), [&](auto& axis) { return is_row_axis(stages_, axis); });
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

  /// Picks the outer axis whose queries share a task, if any does, and returns its loop.
  std::vector<std::string> unroll_rows() {
    Axes sharing = sketch_.kernel().outer;
    std::erase_if(sharing, [&](const Index& axis) {
      return !is_row_axis(stages_, axis) || !prove_at_most(extent_of(axis), kMostSharingQueries);
    });
    if (sharing.empty()) return {};
    // A symbolic number of queries is usually 1.
    const Index row = std::ranges::max(
        sharing, {}, [](const Index& axis) { return estimate(extent_of(axis), 1); });
    height_ = static_cast<int>(std::max<int64_t>(extent_of(row).constant().value_or(1), 1));
    for (size_t i = 0; i < all_.size(); ++i) put_before_own_axes(i, {row});
    sketch_.add({all_.begin(), all_.begin() + std::ssize(form_.passes)},
                Unroll{name_of(row), unrolled(height_)});
    return {name_of(row)};
  }

  Sketch& sketch_;
  const std::vector<Stage>& stages_;
  StageNames all_;
  BackToBack form_;
  Index keys_;
  /// The rows of a register tile.
  int height_ = 1;
};

}  // namespace

void sketch_few_queries(Sketch& sketch) {
  FewQueriesSketch few(sketch);
  few.fits() ? few.run() : sketch_sweeps(sketch);
}

}  // namespace braze::cpu
