// A task is a block of queries, which walks the keys a block at a time. Queries lie along the
// vector lanes. So each query has its peak and its total in a lane of its own, nothing is ever
// folded across lanes, and only the queries are transposed, once for all of their keys.

#include <algorithm>

#include "ir/kernel/attention.h"
#include "lowering/attention_loops.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

/// With this many keys, a block's scores and either product's operands about fill the first cache.
constexpr int64_t kKeyBlock = 64;

class AttentionSketch : AttentionLoops {
 public:
  AttentionSketch(Sketch& sketch, const Index& query)
      : AttentionLoops(sketch, query, int64_t{vectors(sketch)} * sketch.lanes() * tiles(sketch),
                       sketch.choose("key_block", kKeyBlock, {32, 48, 64, 96, 128, 256})) {
    across_ = every_width(vectors(sketch));
    const int rows = sketch.choose("tile_rows", sketch.target().has_fma ? 6 : 4, {4, 6, 8, 12});
    down_ = rows > 4 ? std::vector{rows, 4, 1} : std::vector{4, 1};
  }

  void run() {
    sketch_.add(softmax_, Vectorize{queries_, sketch_.lanes(), across_});
    sketch_.add({softmax_[kProduct], softmax_[kScore]}, Unroll{keys_, down_});
    sketch_.add({softmax_[kMix]}, Reorder{{keys_}});
    const Axes features = sketch_.loops_within({softmax_[kMix]}, {queries_});
    if (features.size() > 1)
      sketch_.add({softmax_[kMix]}, Unroll{name_of(features.end()[-2]), down_});
    sketch_.add({softmax_[kPeak], softmax_[kTotal], softmax_[kMix]}, Subtotal{keys_});
    sketch_.add({softmax_[kPeak]}, Online{blocks_});

    copy_along(sketch_, keep_operand(kProduct, 0, tasks_), tasks_, queries_);
    for (const AttentionStage stage : {kProduct, kMix}) {
      if (!can_read_in_place(stage))
        copy_as_it_lies(sketch_, keep_operand(stage, 1, {blocks_}), {blocks_});
    }
    keep_transposed_terms();
    for (const std::string& result : results_) {
      const Axes inner = sketch_.loops_within({result}, tasks_);
      const std::string along = name_of(inner.back());
      sketch_.add({result}, Vectorize{along, sketch_.lanes()});
      if (along != queries_) sketch_.add({result}, Unroll{queries_, {sketch_.lanes(), 1}});
    }
    sketch_.share_alike(tasks_, {blocks_});
    sketch_.add({softmax_[kScore]}, Share{{keys_}});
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

  /// Adds a stage that copies one operand of `product` at `level`, and returns its name.
  std::string keep_operand(AttentionStage product, int side, const LoopLevel& level) {
    const std::string& stage = softmax_[product];
    return sketch_.keep(stage, sketch_.scheduled(stage).stage.value[side], stage, level);
  }

  /// Whether the keys or values that `product` reads need no copy. Reading them in place hides
  /// their latency behind the multiplications. But a register tile reads down a whole block of
  /// values, so their rows must not collide in the first cache.
  [[nodiscard]] bool can_read_in_place(AttentionStage product) const {
    constexpr int64_t kCollidingBytes = 1024;
    const Expr& operand = sketch_.kernel().stages[product].value[1];
    if (operand->kind != ExprKind::Load || !operand->guard.empty() || !operand->operands.empty())
      return false;
    const Index& key = sketch_.kernel().stages[kPeak].reduced[0];
    const auto stride = coefficient_of(operand->indices[0], key).value_or(key).constant();
    if (product == kProduct) return stride != 1;
    return stride && *stride * size_of(operand->dtype) % kCollidingBytes != 0;
  }

  /// Copies each block of a mask or bias that has a row for each query, and transposes it. Read in
  /// place, it would need a gather across the lanes.
  void keep_transposed_terms() {
    const std::string& score = softmax_[kScore];
    const Axes block = sketch_.loops_within({score}, {blocks_});
    const auto is_transposed = [&](const Expr& e) {
      return sketch_.nest().buffers[e->number].storage != Storage::Local && e->operands.empty() &&
             mentions(e, block[0]) && coefficient_of(e->indices[0], block[1]) == Index(1);
    };
    for (const Expr& read : loads_of(sketch_.scheduled(score).stage.value)) {
      if (is_transposed(read))
        copy_along(sketch_, sketch_.keep(score, read, softmax_[kProduct], {blocks_}), {blocks_},
                   queries_);
    }
  }

  /// The steps of a register tile: its vectors across the queries, and its rows down the keys or
  /// the features.
  std::vector<int> across_;
  std::vector<int> down_;
};

}  // namespace

void sketch_attention(Sketch& sketch, const Index& query) { AttentionSketch(sketch, query).run(); }

}  // namespace braze::cpu
