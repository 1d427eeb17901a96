#include "driver/record_lookup.h"

#include <algorithm>
#include <set>

#include "braze/runtime.h"
#include "driver/pins.h"
#include "ir/diagnostics.h"
#include "lowering/legality.h"

namespace braze {

namespace {

/// The variant that `trial` measured. Returns nothing if the sketch has since changed, so that the
/// trial's settings no longer give a usable schedule.
std::optional<Variant> redraw(const Kernel& kernel, const Design& design, const Trial& trial,
                              const Target& target) {
  try {
    Variant variant = design.draw(trial.settings);
    const Nest nest = replay(kernel, variant.schedule);
    check_machine(nest, target);
    prove_legal(nest);
    return variant;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

RecordLookup::RecordLookup(const std::optional<Records>& records, const Target& target) {
  if (!records) return;
  const std::vector<Hardware> tuned = records->hardware_with_gains(target_key(target));
  if (tuned.empty()) return;
  const Hardware local = local_hardware(target, braze_get_num_threads());
  const bool is_tuned_here = std::ranges::count(tuned, local) > 0;
  if (is_tuned_here || local.target != "native")
    *this = RecordLookup(*records, is_tuned_here ? local : tuned.front());
}

std::vector<Trial> RecordLookup::trials(const TuningKey& key) const {
  std::vector<Trial> found = records_->trials(hardware_, key.structure);
  std::erase_if(found, [&](const Trial& trial) { return !may_fall_in(key, trial.bucket); });
  return found;
}

Overrule RecordLookup::overrule() const {
  if (records_ == nullptr) return {};
  return [this](const TuningKey& key) {
    const std::vector<Trial> found = trials(key);
    return !found.empty() && std::ranges::all_of(found, [](const Trial& trial) {
      return trial.result == TrialResult::Faster;
    });
  };
}

std::vector<Trial> RecordLookup::gains(const TuningKey& key) const {
  std::vector<Trial> found = trials(key);
  std::erase_if(found, [](const Trial& trial) { return trial.result != TrialResult::Faster; });
  std::ranges::sort(found, {},
                    [](const Trial& t) { return std::tie(t.bucket, t.ratio, t.settings); });
  return found;
}

std::vector<Plan> RecordLookup::plans(const Graph& source, Precision precision) const {
  if (records_ == nullptr) return {};
  const TuningKey key = tuning_key_of(source, precision);
  std::vector<Plan> plans;
  std::set<std::pair<Bucket, Settings>> served;
  for (const Trial& gain : gains(key)) {
    const Settings pins = pins_in(gain.settings);
    // A plan for the whole bucket that came earlier is the faster one.
    if (!gain.variant.empty() || served.contains({gain.bucket, {}}) ||
        !served.emplace(gain.bucket, pins).second)
      continue;
    const Index applies = pins.empty() ? falls_in(key, gain.bucket) : matches_pins(source, pins);
    if (applies == 0) continue;
    auto plan = std::ranges::find(plans, gain.settings, &Plan::settings);
    if (plan == plans.end())
      plan = plans.insert(pins.empty() ? plans.begin() : plans.end(), {gain.settings, 0});
    plan->applies = max(plan->applies, applies);
  }
  return plans;
}

std::vector<Variant> RecordLookup::variants(const Kernel& kernel, const Target& target) const {
  TuningKey key;
  std::vector<Trial> best_first;
  if (records_ != nullptr) best_first = gains(key = tuning_key_of(kernel));

  std::vector<Variant> result;
  for (const Design& design : designs_for(kernel, target)) {
    const Bucket* served = nullptr;
    for (const Trial& gain : best_first) {
      if (gain.variant != design.suffix || (served && *served == gain.bucket)) continue;
      auto tuned = redraw(kernel, design, gain, target);
      if (!tuned) continue;
      served = &gain.bucket;
      Variant& variant = result.emplace_back(std::move(*tuned));
      variant.suffix += fmt::format("_tuned{}", result.size());
      for (size_t i = key.axes.size(); i-- > 0;) {
        const When when{name_of(key.axes[i]), gain.bucket[i], bucket_end(gain.bucket[i])};
        variant.schedule.insert(variant.schedule.begin(), step_on(kernel, key.axes[i], when));
      }
    }
    result.push_back(design.draw({}));
  }
  return result;
}

}  // namespace braze
