// Each thread takes one query, whose features and sums it holds in registers. The keys and
// values pass through shared memory a block at a time, and every thread reads the same element.

#include "lowering/attention_loops.h"
#include "lowering/gpu/sketches.h"

namespace braze::gpu {
namespace {

constexpr int kQueryBlock = 64;
constexpr int kKeyBlock = 16;
constexpr int kKeysAtOnce = 4;

class AttentionSketch : AttentionLoops {
 public:
  AttentionSketch(Sketch& sketch, const Index& query)
      : AttentionLoops(sketch, query, threads(sketch),
                       sketch.choose("key_block", kKeyBlock, {8, 16, 32})) {}

  void run() {
    sketch_.add({softmax_[0]}, RunIn{{threads(sketch_)}});
    go_online();
    keep_queries();
    for (const std::string& stage : sketch_.all_stages()) {
      if (sketch_.has_loop(stage, queries_))
        sketch_.add({stage}, Bind{queries_, {threads(sketch_), 1}});
      unroll(stage);
    }
    for (const AttentionStage product : {kProduct, kMix}) publish(keep_block(product));
    sketch_.share_alike(tasks_, {blocks_});
  }

 private:
  static int threads(Sketch& sketch) {
    return sketch.choose("query_block", kQueryBlock, {32, 64, 128});
  }
  /// A local is in registers only if all of its subscripts are constants, so features are fully
  /// unrolled. Keys are unrolled only a few at a time, which overlaps their sums and keeps the code
  /// short.
  void unroll(const std::string& stage) {
    for (const Index& axis : sketch_.loops_within({stage}, tasks_)) {
      const std::string& loop = name_of(axis);
      const int64_t copies = loop == keys_
                                 ? sketch_.choose("keys_at_once", kKeysAtOnce, {1, 2, 4, 8})
                                 : interval_of(extent_of(axis)).max;
      if (loop != blocks_ && loop != queries_ && copies > 1)
        sketch_.add({stage}, Unroll{loop, {static_cast<int>(copies), 1}});
    }
  }

  void publish(const std::string& copy) {
    const Axes inner = sketch_.loops_within({copy}, {blocks_});
    sketch_.add({copy}, Publish{0});
    if (!inner.empty()) sketch_.add({copy}, Bind{name_of(inner.back()), {threads(sketch_), 1}});
  }
};

}  // namespace

void sketch_attention(Sketch& sketch, const Index& query) { AttentionSketch(sketch, query).run(); }

}  // namespace braze::gpu
