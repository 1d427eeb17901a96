#pragma once

// What the sketches of products and of attention share: dealing a tile to a block's threads, and
// passing an operand through shared memory to their registers.

#include <string>

#include "lowering/gpu/sketches.h"

namespace braze::gpu {

/// A warp as groups of neighbouring threads. Groups take turns across a tile's rows, and a group's
/// members take turns along each row.
struct WarpGrid {
  int groups;
  int members;
};
constexpr WarpGrid kFragmentGrid = {MatrixInstruction::kGroups, MatrixInstruction::kMembers};

/// The loops that one loop across a tile becomes, from the outside in. `half` has two iterations.
struct LoopsAcross {
  std::string strip;
  std::string half;
  std::string group;
};
/// The same, for a loop along a tile.
struct LoopsAlong {
  std::string turn;
  std::string member;
  std::string run;
};

/// Gives each warp `each` neighbouring iterations of `loop`. Those warps are `apart` warps apart.
/// Returns the loop within one warp's share.
std::string deal_to_warps(Sketch& sketch, const StageNames& stages, const std::string& loop,
                          int each, int apart = 1);
LoopsAcross deal_across(Sketch& sketch, const StageNames& stages, const std::string& loop,
                        WarpGrid grid);
/// Each member takes `run` neighbouring elements in its turn.
LoopsAlong deal_along(Sketch& sketch, const StageNames& stages, const std::string& loop,
                      WarpGrid grid, int run);

/// Unrolls the stage's plain loops within `level`, so that its locals can be registers.
void unroll_within(Sketch& sketch, const std::string& stage, const LoopLevel& level);

/// The one of `first` and `second` along which `operand` reads neighbouring elements, or else
/// `second`.
std::string contiguous_loop(const Sketch& sketch, const std::string& stage, const Expr& operand,
                            const std::string& first, const std::string& second);

/// Assumes that `operand` of `stage` can be copied 16 bytes at a time, along either of these loops.
void align_operand(Sketch& sketch, const std::string& stage, const Expr& operand,
                   const std::string& first, const std::string& second);

/// How an operand lies in shared memory.
enum class TileLayout : uint8_t {
  Wide,      ///< In the type of the sums, for plain multiply-adds.
  Padded,    ///< In its own type, for tensor cores. Its addresses take the fewest registers.
  Swizzled,  ///< The same, in the least memory.
};

/// One operand of a product, on its way from memory.
class OperandTile {
 public:
  /// Copies operand `side` of `product` to shared memory, at `level` and ahead of the stage
  /// `before`. `across` and `depth` are the operand's two loops there, of fixed lengths.
  OperandTile(Sketch& sketch, std::string product, int side, const std::string& before,
              const LoopLevel& level, const std::string& across, const std::string& depth,
              TileLayout layout);

  /// The stage that copies.
  [[nodiscard]] const std::string& copy() const { return copy_; }
  /// Adds a stage that reads the tile to registers, at `level`, and returns its name.
  std::string keep_fragments(const std::string& before, const LoopLevel& level);
  /// Whether `LoadFragments` can read the tile.
  [[nodiscard]] bool has_lines() const { return has_lines_; }

 private:
  [[nodiscard]] Expr operand() const;
  void deal_copy(const std::string& slow, const std::string& fast);

  Sketch& sketch_;
  std::string product_;
  int side_;
  bool is_narrow_;
  bool has_lines_ = false;
  std::string copy_;
};

/// Lays out `stage` as an operand of `instruction`. `across` is its loop within a warp's share, and
/// `depth` has the instruction's depth.
void deal_fragments(Sketch& sketch, const std::string& stage, const MatrixInstruction& instruction,
                    MatrixRole role, const std::string& across, const std::string& depth,
                    bool loads_lines);

}  // namespace braze::gpu
