#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "records/records.h"

namespace braze::tuning {

/// The variant of a trial that turns one of a model's knobs. A whole plan's variant is empty.
inline const std::string kStep = "step";

/// Tunes the knobs of a whole model, for one bucket of sizes. It takes *steps*, each of which turns
/// one knob, and keeps those that gain. The plan that they add up to then has to be confirmed.
class PlanTuner {
 public:
  /// `knobs` are in the order in which to try them. `usual` holds the settings that a compile takes
  /// from elsewhere. Every step and every new plan has the `pins`. The tuner resumes from the
  /// `earlier` trials of the model with this bucket and these pins.
  PlanTuner(const std::vector<Knob>& knobs, Settings usual, const Settings& pins,
            const std::vector<Trial>& earlier);

  [[nodiscard]] const Settings& usual() const { return usual_; }
  /// The usual settings, the pins, and the steps that have been kept.
  [[nodiscard]] const Settings& plan() const { return plan_; }
  /// The plan that a compile will follow.
  [[nodiscard]] const Settings& settled() const { return best_ ? best_->settings : usual_; }
  [[nodiscard]] const std::optional<Trial>& best() const { return best_; }
  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }

  /// The pins and one knob's setting, or nothing once all have been tried.
  std::optional<Settings> next_step();
  /// Whether `plan` is still to be confirmed. It is true only once for each plan. After a plan
  /// fails, the next has the pins alone.
  bool needs_confirmation();
  /// A step is kept if its result is TrialResult::Faster.
  void observe(const Trial& trial);

 private:
  Settings usual_;
  /// The usual settings and the pins.
  Settings start_;
  Settings plan_;
  std::deque<Settings> steps_;
  std::vector<Settings> judged_;
  std::vector<Trial> trials_;
  std::optional<Trial> best_;
};

}  // namespace braze::tuning
