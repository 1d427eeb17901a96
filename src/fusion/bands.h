#pragma once

// Which rows of each tensor it takes to compute a band of rows of a later one.

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "fusion/group.h"

namespace braze {

/// For the band from step `first` up to step `end`, the rows from `scale * first - before` up to
/// `scale * end + after`. The rows beyond the band's own are its *halo*.
struct Reach {
  int64_t scale;
  int64_t before = 0;
  int64_t after = 0;

  [[nodiscard]] int64_t halo() const { return before + after; }
};

/// How one group is cut into bands.
struct GroupCut {
  /// A stage is cut along one axis of its result, in blocks of `unit` elements. The unit is more
  /// than 1 where the stage divides that axis, as an upsampling does.
  struct Along {
    int axis;
    int64_t unit;
  };
  /// By stage.
  std::map<int, Along> stages;
  /// Both in blocks.
  Index extent;
  Reach reach;
};

/// A way to cut consecutive groups into bands. It grows backwards from the last group.
class Cut {
 public:
  /// A cut of no groups yet, which will cut `result` along `axis`.
  Cut(const Dataflow& flow, TensorId result, int axis);

  /// Puts `group` before the others. Fails, and leaves the cut unusable, unless each of its stages
  /// is needed by later ones, in rows that follow linearly from their own.
  [[nodiscard]] bool prepend(const Group& group);

  /// The groups' cuts, first to last, with the smallest steps that give each whole blocks.
  [[nodiscard]] std::vector<GroupCut> groups() const;

 private:
  struct Demand {
    int axis;
    Reach reach;
  };

  void add_demands(const Stage& formula, int axis, const Reach& reach);

  const Dataflow& flow_;
  /// What the groups so far read of each tensor. Nothing means that they read it in no band.
  std::map<TensorId, std::optional<Demand>> demands_;
  /// From the last to the first.
  std::vector<GroupCut> groups_;
};

/// The number of steps that `groups` are cut into: enough to cover the last of them.
Index step_count(std::span<const GroupCut> groups);

}  // namespace braze
