// A block takes some queries, and each of its warps some of those. Keys and values pass through
// shared memory a block at a time. A warp holds its scores and its sums in registers, and the
// members of a group share each query.
//
// On tensor cores, the weights lie in the registers as the second product wants its left operand,
// and the next keys and values are copied meanwhile. Otherwise the weights pass through shared
// memory too.

#include <algorithm>
#include <map>
#include <numeric>

#include "lowering/back_to_back_loops.h"
#include "lowering/gpu/tiles.h"
#include "target/tensor_cores.h"

namespace braze::gpu {
namespace {

/// Without tensor cores, a thread has 4 queries, so that each key that it reads serves 4 sums.
constexpr WarpGrid kPlainGrid = {4, 8};
constexpr int kStrip = MatrixInstruction::kRows;

struct HeadAxes {
  Index query;
  Index key;
  /// The features of a query and a key, and those of a value.
  Index depth;
  Index width;
};

struct Blocking {
  /// Null without tensor cores.
  const MatrixInstruction* instruction;
  int warps;
  int queries_per_warp;
  int keys;
  /// The padded lengths of those axes.
  int depth;
  int width;

  [[nodiscard]] int queries() const { return warps * queries_per_warp; }
  [[nodiscard]] WarpGrid grid() const {
    return instruction != nullptr ? kFragmentGrid : kPlainGrid;
  }
};

HeadAxes axes_of(const Kernel& kernel, const BackToBack& form) {
  const auto width =
      std::ranges::find_if_not(kernel.stages[form.closers[0]].axes,
                               [&](const Index& axis) { return contains(kernel.outer, axis); });
  return {find_row_axis(kernel.stages, kernel.outer).value(), form.middle,
          kernel.stages[0].reduced[0], *width};
}

int rounded_up(const Index& axis, int multiple) {
  return static_cast<int>(ceil_div(extent_of(axis), multiple).constant().value()) * multiple;
}

/// `usual`, or the least power of 2, from `least` on, that surely covers `axis`.
int fitted(const Index& axis, int least, int usual) {
  while (usual > least && prove_at_most(extent_of(axis), usual / 2)) usual /= 2;
  return usual;
}

Blocking plan_for_tensor_cores(Sketch& sketch, const HeadAxes& axes,
                               const MatrixInstruction* instruction, const Case& which) {
  const int depth = rounded_up(axes.depth, instruction->depth());
  const int width = rounded_up(axes.width, kStrip);
  const int queries = fitted(axes.query, kStrip, 128);
  // Two strips of queries halve the reads of shared memory, if their sums fit in the registers.
  const int each =
      which.is_aligned && queries == 128 && depth <= 128 && width <= 128 ? 2 * kStrip : kStrip;
  // With more keys, long heads would spill registers.
  const int keys = std::min(fitted(axes.key, kStrip, 64), depth + width > 192 ? 32 : 64);
  return {instruction,
          sketch.choose("warps", std::min(queries / each, 4), {1, 2, 4, 8}),
          sketch.choose("queries_per_warp", each, {kStrip, 2 * kStrip}),
          sketch.choose("keys", keys, {16, 32, 48, 64, 128}),
          depth,
          width};
}

Blocking plan_without(Sketch& sketch, const HeadAxes& axes, int element_bytes) {
  constexpr int kMostPadding = 4;
  const int depth = rounded_up(axes.depth, 4);
  const int width = rounded_up(axes.width, fitted(axes.width, 8, 32));
  const int keys =
      sketch.choose("keys", fitted(axes.key, 8, (depth + width) * element_bytes > 512 ? 32 : 64),
                    {8, 16, 32, 64});
  const auto bytes = [&](int queries) {
    const auto tile = [](int rows, int columns) {
      return (rows + kMostPadding) * (columns + kMostPadding);
    };
    return element_bytes *
           (tile(queries, depth) + tile(keys, depth) + tile(keys, width) + tile(queries, keys));
  };
  int queries = fitted(axes.query, kStrip, 64);
  while (queries > kStrip && bytes(queries) > sketch.target().shared_bytes) queries /= 2;
  return {nullptr, sketch.choose("warps", queries / kStrip, {1, 2, 4, 8}), kStrip, keys, depth,
          width};
}

class AttentionSketch : BackToBackLoops {
 public:
  AttentionSketch(Sketch& sketch, const HeadAxes& axes, const Blocking& plan)
      : BackToBackLoops(sketch, axes.query, plan.queries(), plan.keys),
        plan_(plan),
        product_(tile_.front()),
        mix_(tile_.back()),
        depth_(name_of(axes.depth)),
        width_(name_of(axes.width)) {}

  void run() {
    sketch_.add({product_}, RunIn{{plan_.warps * kWarpThreads}});
    sketch_.add({tile_[form_.online.value().peak]}, Online{blocks_});
    sketch_.add({product_}, Pad{queries_, plan_.queries()});
    sketch_.add({product_}, Pad{keys_, plan_.keys});
    sketch_.add({product_}, Pad{depth_, plan_.depth});
    sketch_.add({mix_}, Pad{width_, plan_.width});

    TileLayout layout = TileLayout::Wide;
    if (plan_.instruction != nullptr)
      layout =
          sketch_.choose("swizzles", 0, {0, 1}) != 0 ? TileLayout::Swizzled : TileLayout::Padded;
    OperandTile queries(sketch_, product_, 0, product_, tasks_, queries_, depth_, layout);
    OperandTile keys(sketch_, product_, 1, product_, {blocks_}, keys_, depth_, layout);
    OperandTile values(sketch_, mix_, 1, product_, {blocks_}, width_, keys_, layout);
    if (plan_.instruction != nullptr) {
      multiply_fragments(queries, keys, values);
    } else {
      multiply_elements();
    }
    share_loops();
  }

 private:
  void multiply_fragments(OperandTile& queries, OperandTile& keys, OperandTile& values) {
    const MatrixInstruction& instruction = *plan_.instruction;
    sketch_.add({keys.copy(), values.copy()},
                Pipeline{blocks_, sketch_.choose("stages", 2, {2, 3})});
    const LoopLevel features = step_through(product_, depth_, instruction.depth(), keys_);
    const LoopLevel some_keys = step_through(mix_, keys_, instruction.depth(), width_);

    // The queries stay in registers if the scores and the sums leave room.
    constexpr int kRoomyElements = 6144;
    const bool is_roomy =
        plan_.queries_per_warp * (plan_.depth / 2 + plan_.keys + plan_.width) <= kRoomyElements;
    const std::string of_queries = sketch_.choose("holds_queries", is_roomy ? 1 : 0, {0, 1}) != 0
                                       ? queries.keep_fragments(keys.copy(), tasks_)
                                       : queries.keep_fragments(product_, features);
    const std::string of_keys = keys.keep_fragments(product_, features);
    const std::string of_weights =
        sketch_.keep(mix_, narrow_operand(sketch_.scheduled(mix_).stage.value[0]), mix_, some_keys);
    const std::string of_values = values.keep_fragments(mix_, some_keys);

    const std::string rows =
        deal_to_warps(sketch_, {of_queries, of_weights}, queries_, plan_.queries_per_warp);
    deal_fragments(sketch_, of_queries, instruction, MatrixRole::Left, rows, depth_ + ".i",
                   queries.has_lines());
    deal_fragments(sketch_, of_keys, instruction, MatrixRole::Right, keys_, depth_ + ".i",
                   keys.has_lines());
    deal_fragments(sketch_, of_weights, instruction, MatrixRole::Left, rows, keys_ + ".i", false);
    deal_fragments(sketch_, of_values, instruction, MatrixRole::Right, width_, keys_ + ".i",
                   values.has_lines());

    const StageNames scores(tile_.begin(), tile_.end() - 1);
    sketch_.add(scores, Split{keys_, kStrip});
    sketch_.add(with_loop(width_), Split{width_, kStrip});
    const auto [across, along_keys, along_width] = deal_sums(
        keys_ + ".i", MatrixInstruction::kSumRun, width_ + ".i", MatrixInstruction::kSumRun);
    const auto tensorize = [&](const std::string& stage, const LoopsAlong& along,
                               const std::string& depth) {
      sketch_.add({stage}, Reorder{{across.half, across.group, along.member, along.run, depth}});
      sketch_.add({stage}, Tensorize{std::string(instruction.name)});
    };
    tensorize(product_, along_keys, depth_ + ".i");
    tensorize(mix_, along_width, keys_ + ".i");

    if (!sketch_.has_loop(of_queries, blocks_)) unroll_within(sketch_, of_queries, tasks_);
    for (const std::string& stage :
         joined_names(tile_, {of_queries, of_keys, of_weights, of_values})) {
      if (sketch_.has_loop(stage, blocks_)) unroll_within(sketch_, stage, {blocks_});
    }
    steps_ = {{product_, features}, {of_values, some_keys}, {mix_, some_keys}};
    if (sketch_.has_loop(of_queries, blocks_)) steps_.emplace(of_keys, features);
  }

  void multiply_elements() {
    constexpr int kAtOnce = 4;
    const std::string weights =
        sketch_.keep(mix_, sketch_.scheduled(mix_).stage.value[0], mix_, {blocks_});
    sketch_.add({weights}, Publish{2 * kAtOnce});
    tile_.insert(tile_.end() - 1, weights);
    const LoopLevel features = step_through(product_, depth_, kAtOnce, keys_);
    const LoopLevel some_keys = step_through(mix_, keys_, kAtOnce, width_);
    const int run = std::gcd(plan_.width / kPlainGrid.members, kAtOnce);
    deal_sums(keys_, 1, width_, run);
    for (const std::string& stage : tile_) {
      unroll_within(sketch_, stage,
                    stage == product_ ? features
                    : stage == mix_   ? some_keys
                                      : LoopLevel{blocks_});
    }
  }

  /// Makes `product` walk its reduced loop `depth` in steps, outside its queries and `columns`.
  LoopLevel step_through(const std::string& product, const std::string& depth, int step,
                         const std::string& columns) {
    sketch_.add({product}, Split{depth, step});
    sketch_.add({product}, Reorder{{depth + ".o", queries_, columns, depth + ".i"}});
    return {depth + ".o"};
  }

  struct SumLoops {
    LoopsAcross queries;
    LoopsAlong keys;
    LoopsAlong width;
  };

  /// Deals the scores and the sums to the threads. The last of `tile_` is the mix.
  SumLoops deal_sums(const std::string& keys, int key_run, const std::string& width,
                     int width_run) {
    const StageNames all = joined_names(tile_, results_);
    const StageNames scores(tile_.begin(), tile_.end() - 1);
    // The rows go inside, so that a fold's threads meet just once in each block.
    sketch_.add(folds(), Reorder{{queries_}});
    const std::string rows = deal_to_warps(sketch_, all, queries_, plan_.queries_per_warp);
    const SumLoops loops = {deal_across(sketch_, all, rows, plan_.grid()),
                            deal_along(sketch_, scores, keys, plan_.grid(), key_run),
                            deal_along(sketch_, with_loop(width), width, plan_.grid(), width_run)};
    sketch_.add(folds(), Subtotal{keys_ + ".o"});
    for (const std::string& stage : results_) {
      if (width_run > 1 && sketch_.has_loop(stage, loops.width.run))
        sketch_.add({stage}, Vectorize{loops.width.run, width_run});
      unroll_within(sketch_, stage, tasks_);
    }
    return loops;
  }

  /// Those of the mix and the results that have `loop`.
  [[nodiscard]] StageNames with_loop(const std::string& loop) const {
    StageNames stages = joined_names({mix_}, results_);
    std::erase_if(stages, [&](const std::string& stage) { return !sketch_.has_loop(stage, loop); });
    return stages;
  }

  static StageNames joined_names(StageNames first, const StageNames& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  void share_loops() {
    const StageNames all = sketch_.all_stages();
    sketch_.add(all, Parallel{tasks_});
    for (size_t i = 1; i < all.size(); ++i) {
      const bool has_blocks =
          sketch_.has_loop(all[i], blocks_) && sketch_.has_loop(all[i - 1], blocks_);
      const LoopLevel usual = has_blocks ? LoopLevel{blocks_} : tasks_;
      sketch_.add({all[i]}, Share{steps_.contains(all[i]) ? steps_.at(all[i]) : usual});
    }
  }

  Blocking plan_;
  std::string product_;
  std::string mix_;
  std::string depth_;
  std::string width_;
  /// The stages that share a product's steps with the stage before them.
  std::map<std::string, LoopLevel> steps_;
};

}  // namespace

void sketch_attention(Sketch& sketch, const Case& which) {
  const Kernel& kernel = sketch.kernel();
  const BackToBack form = find_back_to_back(kernel.stages).value();
  const size_t mix = form.closers[0];
  const HeadAxes axes = axes_of(kernel, form);
  const StageNames all = sketch.all_stages();
  const Expr& scores = kernel.stages[0].value;
  const Expr& mixed = kernel.stages[mix].value;
  if (which.is_aligned) {
    align_operand(sketch, all[0], scores[0], name_of(axes.query), name_of(axes.depth));
    align_operand(sketch, all[0], scores[1], name_of(axes.key), name_of(axes.depth));
    align_operand(sketch, all[mix], mixed[1], name_of(axes.key), name_of(axes.width));
  }
  const MatrixInstruction* instruction = find_matrix_instruction(mixed, sketch.target());
  const bool has_tensor_cores = instruction != nullptr && is_half(instruction->left) &&
                                instruction == find_matrix_instruction(scores, sketch.target());
  const Blocking plan =
      has_tensor_cores
          ? plan_for_tensor_cores(sketch, axes, instruction, which)
          : plan_without(sketch, axes, std::max(size_of(scores->dtype), size_of(mixed->dtype)));
  AttentionSketch(sketch, axes, plan).run();
}

}  // namespace braze::gpu
