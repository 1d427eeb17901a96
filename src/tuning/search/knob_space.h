#pragma once

// The knob settings that the search may try for a kernel, and which of them are worth measuring.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lowering/variants.h"
#include "tuning/search/search.h"
#include "tuning/sizes.h"

namespace braze::tuning {

/// What the cost model says of a schedule at some sizes.
struct Forecast {
  /// Whether those sizes meet the schedule's assumptions.
  bool applies;
  int64_t tasks;
  int64_t cycles;
  /// The most accumulator vectors that any one reduction uses.
  int64_t accumulators;
};

Forecast forecast(const Nest& nest, const SymbolValues& sizes);

/// The settings of one design as a grid, with an axis for each knob that changes the schedule.
/// Borrows the kernel and the target.
class KnobSpace {
 public:
  KnobSpace(const Kernel& kernel, Design design, const Target& target, SymbolValues sizes,
            int64_t threads);

  [[nodiscard]] std::vector<int> lengths() const;
  /// The settings at `point`, less the knobs that have their usual values.
  [[nodiscard]] Settings settings_at(const Point& point) const;
  /// Returns nothing if `settings` are not on the grid.
  [[nodiscard]] std::optional<Point> point_of(const Settings& settings) const;

  /// Whether `settings` give a schedule that is usable at these sizes, and that neither the default
  /// nor an earlier call gave. With `prunes`, the cost model must also not rule the schedule out.
  bool admit(const Settings& settings, bool prunes);

 private:
  void find_knobs(const Variant& usual);
  /// Returns nothing if the sketch refuses `settings`.
  [[nodiscard]] std::optional<Variant> draw(const Settings& settings) const;
  [[nodiscard]] bool is_hopeless(const Forecast& candidate) const;

  const Kernel& kernel_;
  Design design_;
  const Target& target_;
  SymbolValues sizes_;
  int64_t threads_;
  Forecast usual_;
  /// Each knob's choices include its usual value.
  std::vector<Knob> knobs_;
  std::set<Digest> schedules_;
};

}  // namespace braze::tuning
