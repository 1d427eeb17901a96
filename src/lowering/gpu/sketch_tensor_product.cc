// A block takes a tile of the result, and each of its warps a part of that, whose sums stay in
// registers. The operands pass through a pipeline in shared memory. The several axes of a
// convolution's positions, and of its taps, are each walked as one.

#include <algorithm>

#include "ir/kernel/product_axes.h"
#include "lowering/gpu/tiles.h"
#include "target/tensor_cores.h"

namespace braze::gpu {
namespace {

constexpr int kStrip = MatrixInstruction::kRows;
constexpr int kLongestSide = 128;

class ProductSketch {
 public:
  /// `row_side` is the operand that changes with the rows.
  ProductSketch(Sketch& sketch, const MatrixInstruction& instruction, int row_side)
      : sketch_(sketch),
        instruction_(instruction),
        row_side_(row_side),
        all_(sketch.all_stages()),
        product_(all_[0]),
        epilogue_(all_.begin() + 1, all_.end()) {}

  void run(const Index& row, const Index& column, const Case& which) {
    const std::string i = collapse_side(row, row_side_);
    const std::string j = collapse_side(column, 1 - row_side_);
    const std::string k = collapse_depth();
    if (which.is_aligned) {
      align_operand(sketch_, product_, operand(row_side_), i, k);
      align_operand(sketch_, product_, operand(1 - row_side_), j, k);
      if (j == name_of(column)) sketch_.add({product_}, Align{j, MatrixInstruction::kSumRun});
    }
    const auto [rows, columns] = choose_tile(i, j);
    const int warp_rows =
        std::min(rows, sketch_.choose("warp_rows", std::max(rows / 2, kStrip), {16, 32, 64}));
    const int warp_columns = std::min(
        columns, sketch_.choose("warp_columns", std::clamp(columns / 2, kStrip, 32), {16, 32, 64}));
    const int step = instruction_.depth() * sketch_.choose("instructions_deep", 2, {1, 2, 4});
    const int warps_along = columns / warp_columns;
    sketch_.add({product_}, RunIn{{rows / warp_rows * warps_along * kWarpThreads}});

    cut(all_, i, rows);
    cut(all_, j, columns);
    cut({product_}, k, step);
    sketch_.add(all_, Reorder{{i + ".o", j + ".o", i + ".i", j + ".i"}});
    sketch_.add({product_}, Reorder{{k + ".o", i + ".i", j + ".i", k + ".i"}});
    const LoopLevel tasks = {j + ".o"};
    const LoopLevel steps = {k + ".o"};
    OperandTile left(sketch_, product_, row_side_, product_, steps, i + ".i", k + ".i",
                     TileLayout::Swizzled);
    OperandTile right(sketch_, product_, 1 - row_side_, product_, steps, j + ".i", k + ".i",
                      TileLayout::Swizzled);
    sketch_.add({left.copy(), right.copy()},
                Pipeline{steps.loop, sketch_.choose("stages", 3, {2, 3, 4, 5})});

    sketch_.add({product_}, Split{k + ".i", instruction_.depth()});
    const LoopLevel slices = {k + ".i.o"};
    const std::string depth = k + ".i.i";
    sketch_.add({product_}, Reorder{{i + ".i", j + ".i", depth}});
    const std::string of_left = left.keep_fragments(product_, slices);
    const std::string of_right = right.keep_fragments(product_, slices);

    deal_to_warps(sketch_, {of_left}, i + ".i", warp_rows, warps_along);
    deal_to_warps(sketch_, {of_right}, j + ".i", warp_columns);
    const std::string down = deal_to_warps(sketch_, all_, i + ".i", warp_rows, warps_along);
    const std::string along = deal_to_warps(sketch_, all_, j + ".i", warp_columns);
    deal_fragments(sketch_, of_left, instruction_, MatrixRole::Left, down, depth, left.has_lines());
    deal_fragments(sketch_, of_right, instruction_, MatrixRole::Right, along, depth,
                   right.has_lines());
    deal_sums(down, along, depth);

    for (const std::string& stage : {of_left, of_right, product_})
      unroll_within(sketch_, stage, steps);
    for (const std::string& stage : epilogue_) unroll_within(sketch_, stage, tasks);
    sketch_.add(sketch_.all_stages(), Parallel{tasks});
    sketch_.add({right.copy(), of_left}, Share{steps});
    sketch_.add({of_right, product_}, Share{slices});
    sketch_.add({epilogue_[0]}, Share{tasks});
    sketch_.add({epilogue_.begin() + 1, epilogue_.end()},
                Share{sketch_.innermost_level(epilogue_[0])});
  }

 private:
  [[nodiscard]] Expr operand(int side) const {
    return sketch_.scheduled(product_).stage.value[side];
  }

  std::string collapse(const StageNames& stages, const Axes& axes) {
    Collapse step;
    for (const Index& axis : axes) step.loops.push_back(name_of(axis));
    if (axes.size() > 1) {
      sketch_.add(stages, Reorder{step.loops});
      sketch_.add(stages, step);
    }
    return collapsed_name(step);
  }

  /// The loop over one operand's own axes. A long `innermost` axis serves alone, and keeps its
  /// stride.
  std::string collapse_side(const Index& innermost, int side) {
    const Kernel& kernel = sketch_.kernel();
    const Stage& stage = kernel.stages[0];
    if (stage.reduced.size() == 1 && estimate(extent_of(innermost)) >= kLongestSide)
      return name_of(innermost);
    Axes own = stage.axes;
    std::erase_if(own, [&](const Index& axis) {
      return !mentions(stage.value[side], axis) || mentions(stage.value[1 - side], axis);
    });
    sort_by_falling_stride(own, kernel.stages.back().subscripts[0]);
    return collapse(all_, own);
  }

  /// The loop over the reduced axes, in the order of the operand in which they are closest
  /// together.
  std::string collapse_depth() {
    Axes axes = sketch_.kernel().stages[0].reduced;
    const auto spread = [&](const Expr& read) {
      double sum = 0;
      for (const Index& axis : axes)
        sum += std::abs(estimate(coefficient_of(read->indices[0], axis).value_or(INT32_MAX)));
      return sum;
    };
    const Expr closest = std::ranges::min(loads_of(sketch_.kernel().stages[0].value), {}, spread);
    sort_by_falling_stride(axes, closest->indices[0]);
    return collapse({product_}, axes);
  }

  /// The largest tile that the result fills, and that leaves a block for each multiprocessor.
  std::pair<int, int> choose_tile(const std::string& i, const std::string& j) {
    constexpr int64_t kLargeSize = 4096;
    constexpr int kShortestSide = 64;
    const auto fitted = [&](const std::string& loop) {
      const double length = estimate(extent_of(sketch_.loop_named(product_, loop)), kLargeSize);
      int side = kLongestSide;
      while (side > kStrip && length <= side / 2.0) side /= 2;
      return side;
    };
    int rows = fitted(i);
    int columns = fitted(j);
    const double elements = estimate(product(extents_of(sketch_.kernel().outer)), kLargeSize);
    for (int* side : {&rows, &columns}) {
      if (*side > kShortestSide && elements < rows * columns * sketch_.target().multiprocessors)
        *side /= 2;
    }
    return {sketch_.choose("block_rows", rows, {16, 32, 64, 128, 256}),
            sketch_.choose("block_columns", columns, {16, 32, 64, 128, 256})};
  }

  void cut(const StageNames& stages, const std::string& loop, int length) {
    sketch_.add(stages, Split{loop, length});
    sketch_.add({product_}, Pad{loop + ".i", length});
  }

  void deal_sums(const std::string& down, const std::string& along, const std::string& depth) {
    const LoopsAcross rows = deal_across(sketch_, all_, down, kFragmentGrid);
    sketch_.add(all_, Split{along, kStrip});
    const LoopsAlong columns =
        deal_along(sketch_, all_, along + ".i", kFragmentGrid, MatrixInstruction::kSumRun);
    sketch_.add({product_}, Reorder{{rows.half, rows.group, columns.member, columns.run, depth}});
    sketch_.add({product_}, Tensorize{std::string(instruction_.name)});
    sketch_.add(epilogue_, Vectorize{columns.run, MatrixInstruction::kSumRun});
  }

  Sketch& sketch_;
  const MatrixInstruction& instruction_;
  int row_side_;
  /// The kernel's own stages, without the copies of the operands.
  StageNames all_;
  std::string product_;
  StageNames epilogue_;
};

}  // namespace

bool sketch_tensor_product(Sketch& sketch, const Case& which) {
  const Kernel& kernel = sketch.kernel();
  const Stage& stage = kernel.stages[0];
  if (!stage.is_contraction() || kernel.outer.size() != stage.axes.size()) return false;
  const Index& output = kernel.stages.back().subscripts[0];
  const auto [left, right] = find_product_axes(stage, output);
  if (!left || !right) return false;
  // A thread's two neighbouring sums go where the result is contiguous.
  const bool swapped = coefficient_of(output, *left) == Index(1);
  const MatrixInstruction* instruction =
      find_matrix_instruction(stage.value, sketch.target(), swapped);
  const auto walks_the_depth = [&](const Expr& operand) {
    return std::ranges::any_of(stage.reduced, [&](auto& axis) { return mentions(operand, axis); });
  };
  if (instruction == nullptr || !std::ranges::all_of(stage.value->operands, walks_the_depth))
    return false;
  ProductSketch(sketch, *instruction, swapped ? 1 : 0)
      .run(swapped ? *right : *left, swapped ? *left : *right, which);
  return true;
}

}  // namespace braze::gpu
