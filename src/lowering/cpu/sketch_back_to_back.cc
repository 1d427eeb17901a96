// A task is a block of rows, which walks the middle axis a block at a time. Rows lie along the
// vector lanes. So each row has its folds in a lane of its own, nothing is ever folded across
// lanes, and only the rows' own operands are transposed, once for all blocks.
//
// With several passes, what a later one reads stays in the thread's scratch memory, for the task's
// rows alone.

#include <algorithm>

#include "lowering/back_to_back_loops.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

/// With this many keys, a block's scores and either product's operands about fill the first cache.
constexpr int64_t kKeyBlock = 64;

class BackToBackSketch : BackToBackLoops {
 public:
  BackToBackSketch(Sketch& sketch, const Index& query)
      : BackToBackLoops(sketch, query, int64_t{vectors(sketch)} * sketch.lanes() * tiles(sketch),
                        sketch.choose("key_block", kKeyBlock, {32, 48, 64, 96, 128, 256})) {
    across_ = every_width(vectors(sketch));
    const int rows = sketch.choose("tile_rows", sketch.target().has_fma ? 6 : 4, {4, 6, 8, 12});
    down_ = rows > 4 ? std::vector{rows, 4, 1} : std::vector{4, 1};
  }

  void run() {
    tile_registers();
    if (form_.online) sketch_.add({tile_[form_.online->peak]}, Online{blocks_});
    if (form_.takes_one_pass() && !is_store(tile_.size() - 1)) skip_idle_blocks();
    keep_operands();
    for (size_t place = 0; place < tile_.size(); ++place) {
      if (is_map(place)) keep_transposed_terms(place);
    }
    for (const std::string& result : results_) store_transposed(result);

    sketch_.share_alike(tasks_, {blocks_});
    const StageNames all = sketch_.all_stages();
    for (size_t place = 1; place < tile_.size(); ++place) {
      if (follows_opener(place)) sketch_.add({tile_[place]}, Share{{keys_}});
      if (form_.passes[place] > form_.passes[place - 1] || is_store(place))
        sketch_.add({std::ranges::find(all, tile_[place - 1])[1]}, Share{tasks_});
    }
  }

 private:
  static int vectors(Sketch& sketch) {
    return sketch.choose("query_vectors", sketch.target().vector_registers >= 32 ? 4 : 2,
                         {1, 2, 3, 4});
  }

  /// A task's register tiles share each block of keys, and any copy of the values.
  static int tiles(Sketch& sketch) {
    return sketch.choose("query_tiles", sketch.target().vector_registers >= 32 ? 1 : 2, {1, 2, 4});
  }

  [[nodiscard]] const Stage& stage_at(size_t place) const { return sketch_.kernel().stages[place]; }

  [[nodiscard]] bool is_store(size_t place) const {
    return sketch_.kernel().buffers[stage_at(place).buffer].storage != Storage::Local;
  }

  [[nodiscard]] bool is_map(size_t place) const {
    return !stage_at(place).combiner && !is_store(place);
  }

  /// Whether the stage is a map that can take an opener's tile straight from the registers.
  [[nodiscard]] bool follows_opener(size_t place) const {
    return is_map(place) && form_.passes[place] == 0 &&
           std::ranges::count(form_.openers, place - 1) > 0;
  }

  void tile_registers() {
    for (size_t place = 0; place < tile_.size(); ++place) {
      if (is_store(place)) {
        // Memory takes whole rows much faster than tiles.
        sketch_.add({tile_[place]}, Reorder{{queries_, blocks_, keys_}});
        store_transposed(tile_[place]);
      } else {
        sketch_.add({tile_[place]}, Vectorize{queries_, sketch_.lanes(), across_});
      }
      if (follows_opener(place)) sketch_.add({tile_[place]}, Unroll{keys_, down_});
    }
    for (const size_t opener : form_.openers) {
      sketch_.add({tile_[opener]}, Unroll{keys_, down_});
      // Sums that are kept for later would otherwise be stored at every step.
      if (!follows_opener(opener + 1) && !stage_at(opener).reduced.empty())
        sketch_.add({tile_[opener]}, Subtotal{name_of(stage_at(opener).reduced[0])});
    }
    for (const std::string& closer : named(form_.closers)) {
      sketch_.add({closer}, Reorder{{keys_}});
      const Axes features = sketch_.loops_within({closer}, {queries_});
      if (features.size() > 1) sketch_.add({closer}, Unroll{name_of(features.end()[-2]), down_});
    }
    sketch_.add(folds(), Subtotal{keys_});
    sketch_.add(named(form_.closers), Subtotal{keys_});
  }

  /// Puts the lanes of `store` along its last loop, and transposes what it reads in registers.
  void store_transposed(const std::string& store) {
    const Axes inner = sketch_.loops_within({store}, tasks_);
    const Index& offset = sketch_.scheduled(store).stage.subscripts[0];
    const std::string along =
        coefficient_of(offset, inner[0]) == Index(1) ? queries_ : name_of(inner.back());
    sketch_.add({store}, Vectorize{along, sketch_.lanes()});
    if (along != queries_) sketch_.add({store}, Unroll{queries_, {sketch_.lanes(), 1}});
  }

  void skip_idle_blocks() {
    sketch_.add({tile_[form_.closers[0]]}, Skip{blocks_});
    const std::string test = sketch_.all_stages()[0];
    Axes inner = sketch_.loops_within({test}, {blocks_});
    if (test == tile_[0] || inner.empty()) return;
    if (const auto reads = loads_of(sketch_.scheduled(test).stage.value); !reads.empty())
      sort_by_falling_stride(inner, reads[0]->indices[0]);
    sketch_.add({test}, Reorder{{name_of(inner.back())}});
    sketch_.add({test}, Vectorize{name_of(inner.back()), sketch_.lanes(), unrolled(4)});
  }

  void keep_operands() {
    const std::string first = sketch_.all_stages()[0];
    for (const std::string& opener : named(form_.openers)) {
      if (const Expr rows = sketch_.scheduled(opener).stage.value[0]; !sketch_.is_kept(rows))
        copy_along(sketch_, sketch_.keep(opener, rows, first, tasks_), tasks_, queries_);
    }
    for (size_t place = 0; place < tile_.size(); ++place) {
      if (!stage_at(place).is_contraction() || can_read_in_place(stage_at(place))) continue;
      const std::string& product = tile_[place];
      if (const Expr shared = sketch_.scheduled(product).stage.value[1]; !sketch_.is_kept(shared))
        copy_as_it_lies(sketch_, sketch_.keep(product, shared, product, {blocks_}), {blocks_});
    }
  }

  /// Whether the keys or values that `product` reads need no copy. Reading them in place hides
  /// their latency behind the multiplications. But a register tile reads down a whole block of
  /// values, so their rows must not collide in the first cache.
  [[nodiscard]] bool can_read_in_place(const Stage& product) const {
    constexpr int64_t kCollidingBytes = 1024;
    const Expr& operand = product.value[1];
    if (operand->kind != ExprKind::Load || !operand->guard.empty() || !operand->operands.empty())
      return false;
    const auto stride =
        coefficient_of(operand->indices[0], form_.middle).value_or(form_.middle).constant();
    if (contains(product.axes, form_.middle)) return stride != 1;
    return stride && *stride * size_of(operand->dtype) % kCollidingBytes != 0;
  }

  /// Copies each block of a mask or bias that has a row for each query, and transposes it. Read in
  /// place, it would need a gather across the lanes.
  void keep_transposed_terms(size_t place) {
    const std::string& map = tile_[place];
    const Axes block = sketch_.loops_within({map}, {blocks_});
    const auto is_transposed = [&](const Expr& e) {
      return !sketch_.is_kept(e) && e->operands.empty() && mentions(e, block[0]) &&
             coefficient_of(e->indices[0], block[1]) == Index(1);
    };
    const std::string& before = tile_[follows_opener(place) ? place - 1 : place];
    for (const Expr& read : loads_of(sketch_.scheduled(map).stage.value)) {
      if (is_transposed(read))
        copy_along(sketch_, sketch_.keep(map, read, before, {blocks_}), {blocks_}, queries_);
    }
  }

  /// The steps of a register tile: its vectors across the queries, and its rows down the keys or
  /// the features.
  std::vector<int> across_;
  std::vector<int> down_;
};

}  // namespace

void sketch_back_to_back(Sketch& sketch, const Index& row) { BackToBackSketch(sketch, row).run(); }

}  // namespace braze::cpu
