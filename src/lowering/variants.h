#pragma once

// A kernel may have several schedules, each for some of its sizes. A run takes the first whose
// assumptions hold.

#include <functional>
#include <string>
#include <vector>

#include "lowering/schedule.h"
#include "target/target.h"
#include "tunables/knobs.h"

namespace braze {

/// One way to run a kernel.
struct Variant {
  /// Added to the kernel's name.
  std::string suffix;
  Schedule schedule;
  /// The knobs that the sketch asked for.
  std::vector<Knob> knobs = {};
};

/// A variant whose knobs are still open.
struct Design {
  std::string suffix;
  /// Throws Error for a setting that is not one of a knob's choices, or that fits no schedule.
  std::function<Variant(const Settings&)> draw;
};

/// The kernel's designs, from the one that assumes the most about sizes to one that assumes
/// nothing. They hold references to `kernel` and `target`.
std::vector<Design> designs_for(const Kernel& kernel, const Target& target);

/// `variants`, up to the first that serves every size.
std::vector<Variant> reachable(const Kernel& kernel, std::vector<Variant> variants);

/// `action`, as a step of the first stage of `kernel` that has `axis`.
Step step_on(const Kernel& kernel, const Index& axis, const Action& action);

}  // namespace braze
