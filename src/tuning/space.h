#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lowering/variants.h"
#include "tuning/search.h"
#include "tuning/sizes.h"

namespace braze::tuning {

/// What the cost model says of a schedule at some sizes.
struct Forecast {
  /// Whether the schedule is one for those sizes.
  bool applies;
  int64_t tasks;
  int64_t cycles;
  /// The most vectors that a reduction holds its sums in.
  int64_t accumulators;
};

Forecast forecast(const Nest& nest, const Sizes& sizes);

/// The settings of one design as a grid, with an axis for each knob that changes its schedule. It
/// borrows the kernel and the target.
class Space {
 public:
  Space(const Kernel& kernel, Design design, const Target& target, Sizes sizes, int64_t threads);

  [[nodiscard]] std::vector<int> lengths() const;
  /// Leaves out the knobs that are as usual.
  [[nodiscard]] Settings settings_at(const Point& point) const;
  /// Nothing if it is not on the grid.
  [[nodiscard]] std::optional<Point> point_of(const Settings& settings) const;

  /// Whether `settings` give a schedule that no earlier call's did; and, if it `prunes`, one that
  /// the cost model does not rule out.
  bool admit(const Settings& settings, bool prunes);

 private:
  void find_knobs(const Variant& usual);
  /// Nothing if the sketch cannot follow them.
  [[nodiscard]] std::optional<Variant> draw(const Settings& settings) const;
  [[nodiscard]] bool is_hopeless(const Forecast& candidate) const;

  const Kernel& kernel_;
  Design design_;
  const Target& target_;
  Sizes sizes_;
  int64_t threads_;
  Nest usual_nest_;
  Forecast usual_;
  /// The choices of each include its usual value.
  std::vector<Knob> knobs_;
  std::set<Digest> schedules_;
};

}  // namespace braze::tuning
