#include "lowering/gpu/tiles.h"

#include <algorithm>
#include <numeric>

#include "target/tensor_cores.h"

namespace braze::gpu {
namespace {

int length_of(const Sketch& sketch, const std::string& stage, const std::string& loop) {
  return static_cast<int>(interval_of(extent_of(sketch.loop_named(stage, loop))).max);
}

/// The most elements along `axis`, up to 16 bytes, that every load of `value` has side by side and
/// aligned. An axis that was collapsed from several may be contiguous only in such runs.
int aligned_lanes(const Expr& value, const Index& axis) {
  int lanes = kVectorAlignment / size_of(value->dtype);
  for (const Expr& e : loads_of(value)) {
    for (; lanes > 1; lanes /= 2) {
      const Index step = variable("$step", lanes);
      const Index run = variable("$run", ceil_div(extent_of(axis), lanes));
      const Index start = substitute(e->indices[0], {{name_of(axis), run * lanes + step}}) - step;
      if (!mentions(start, step) && start % lanes == 0) break;
    }
  }
  return lanes;
}

bool is_contiguous(const Expr& operand, const Index& axis) {
  return std::ranges::any_of(loads_of(operand), [&](const Expr& e) {
    return coefficient_of(e->indices[0], axis) == Index(1) || aligned_lanes(e, axis) > 1;
  });
}

}  // namespace

std::string deal_to_warps(Sketch& sketch, const StageNames& stages, const std::string& loop,
                          int each, int apart) {
  const int warps = length_of(sketch, stages[0], loop) / each;
  sketch.add(stages, Split{loop, each});
  if (warps > 1) sketch.add(stages, Bind{loop + ".o", {warps, apart * kWarpThreads}});
  return loop + ".i";
}

LoopsAcross deal_across(Sketch& sketch, const StageNames& stages, const std::string& loop,
                        WarpGrid grid) {
  sketch.add(stages, Split{loop, int64_t{2} * grid.groups});
  sketch.add(stages, Split{loop + ".i", grid.groups});
  sketch.add(stages, Bind{loop + ".i.i", {grid.groups, grid.members}});
  return {loop + ".o", loop + ".i.o", loop + ".i.i"};
}

LoopsAlong deal_along(Sketch& sketch, const StageNames& stages, const std::string& loop,
                      WarpGrid grid, int run) {
  sketch.add(stages, Split{loop, int64_t{grid.members} * run});
  sketch.add(stages, Split{loop + ".i", run});
  sketch.add(stages, Bind{loop + ".i.o", {grid.members, 1}});
  return {loop + ".o", loop + ".i.o", loop + ".i.i"};
}

void unroll_within(Sketch& sketch, const std::string& stage, const LoopLevel& level) {
  const ScheduledStage scheduled = sketch.scheduled(stage);
  for (const NestLoop& loop : std::span(scheduled.loops).subspan(scheduled.depth_of(level))) {
    const int length = length_of(sketch, stage, name_of(loop.variable));
    if (length > 1 && !loop.binding.is_bound() && loop.stepping.is_plain())
      sketch.add({stage}, Unroll{name_of(loop.variable), {length, 1}});
  }
}

std::string contiguous_loop(const Sketch& sketch, const std::string& stage, const Expr& operand,
                            const std::string& first, const std::string& second) {
  const bool is_first = is_contiguous(operand, sketch.loop_named(stage, first)) &&
                        !is_contiguous(operand, sketch.loop_named(stage, second));
  return is_first ? first : second;
}

void align_operand(Sketch& sketch, const std::string& stage, const Expr& operand,
                   const std::string& first, const std::string& second) {
  const std::string loop = contiguous_loop(sketch, stage, operand, first, second);
  const Index axis = sketch.loop_named(stage, loop);
  const int lanes = kVectorAlignment / size_of(narrow_operand(operand)->dtype);
  // A shorter loop is a whole number of vectors only when it is empty.
  if (is_contiguous(operand, axis) && !prove_at_most(extent_of(axis), lanes - 1))
    sketch.add({stage}, Align{loop, lanes});
}

OperandTile::OperandTile(Sketch& sketch, std::string product, int side, const std::string& before,
                         const LoopLevel& level, const std::string& across,
                         const std::string& depth, TileLayout layout)
    : sketch_(sketch),
      product_(std::move(product)),
      side_(side),
      is_narrow_(layout != TileLayout::Wide) {
  const Expr value = operand();
  const int bytes = size_of(value->dtype);
  // Neighbouring threads copy along the depth only if that is contiguous. The windows of a
  // convolution are nearly so across.
  const bool is_along_depth = is_contiguous(value, sketch.loop_named(product_, depth));
  has_lines_ = is_narrow_ && (is_along_depth || bytes == 2);
  copy_ = sketch.keep(product_, value, before, level);
  // With no lines, padding parts the banks of a warp's members by as many as it has groups.
  const int padding = (is_narrow_ && !has_lines_ ? 2 : 1) * kVectorAlignment / bytes;
  const bool swizzles = has_lines_ && layout == TileLayout::Swizzled;
  sketch.add({copy_}, swizzles ? Publish{.is_swizzled = true} : Publish{padding});
  deal_copy(is_along_depth ? across : depth, is_along_depth ? depth : across);
}

std::string OperandTile::keep_fragments(const std::string& before, const LoopLevel& level) {
  return sketch_.keep(product_, operand(), before, level);
}

Expr OperandTile::operand() const {
  const Expr whole = sketch_.scheduled(product_).stage.value[side_];
  return is_narrow_ ? narrow_operand(whole) : whole;
}

void OperandTile::deal_copy(const std::string& slow, const std::string& fast) {
  constexpr int kMostCopies = 16;
  const StageNames stage = {copy_};
  const Nest& nest = sketch_.nest();
  const int length = length_of(sketch_, copy_, fast);
  const int lanes = nest.precondition.is_aligned
                        ? std::gcd(length, aligned_lanes(sketch_.scheduled(copy_).stage.value,
                                                         sketch_.loop_named(copy_, fast)))
                        : 1;
  const int along = std::gcd(length / lanes, nest.team->size);
  const int down = std::gcd(length_of(sketch_, copy_, slow), nest.team->size / along);

  const std::vector<std::string> pieces = split_lanes(sketch_, stage, fast, lanes);
  sketch_.add(stage, Split{pieces[0], along});
  sketch_.add(stage, Split{slow, down});
  Reorder order{{pieces[0] + ".o", slow + ".o", slow + ".i", pieces[0] + ".i"}};
  if (lanes > 1) order.loops.push_back(pieces[1]);
  sketch_.add(stage, order);
  sketch_.add(stage, Bind{pieces[0] + ".i", {along, 1}});
  sketch_.add(stage, Bind{slow + ".i", {down, along}});
  if (lanes > 1) sketch_.add(stage, Vectorize{pieces[1], lanes});
  int room = kMostCopies;
  for (const std::string& loop : {order.loops[1], order.loops[0]}) {
    const int copies = std::min(length_of(sketch_, copy_, loop), room);
    if (copies > 1) sketch_.add(stage, Unroll{loop, {copies, 1}});
    room /= copies;
  }
}

void deal_fragments(Sketch& sketch, const std::string& stage, const MatrixInstruction& instruction,
                    MatrixRole role, const std::string& across, const std::string& depth,
                    bool loads_lines) {
  const LoopsAcross rows = deal_across(sketch, {stage}, across, kFragmentGrid);
  const LoopsAlong steps = deal_along(sketch, {stage}, depth, kFragmentGrid, instruction.run());
  // An instruction's operand has to be in neighbouring registers. Each half of a strip is a whole
  // right operand, and only half of a left one.
  Reorder order{{rows.strip, steps.turn, rows.half, rows.group, steps.member, steps.run}};
  if (role == MatrixRole::Right) std::swap(order.loops[1], order.loops[2]);
  sketch.add({stage}, order);
  if (loads_lines) sketch.add({stage}, LoadFragments{});
}

}  // namespace braze::gpu
