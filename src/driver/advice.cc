#include "driver/advice.h"

#include <algorithm>

#include "braze/runtime.h"
#include "ir/diagnostics.h"
#include "lowering/legality.h"

namespace braze {

namespace {

/// Nothing if the sketch has changed since the trial, so that it no longer applies.
std::optional<Variant> redraw(const Kernel& kernel, const Design& design, const Trial& trial,
                              const Target& target) {
  try {
    Variant variant = design.draw(trial.settings);
    const Nest nest = replay(kernel, variant.schedule);
    check_machine(nest, target);
    prove_legal(nest);
    if (!can_coexist(kernel, nest, replay(kernel, design.draw({}).schedule))) return std::nullopt;
    return variant;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Advice::Advice(const std::optional<Records>& records, const Target& target) {
  if (!records) return;
  const std::vector<Hardware> tuned = records->hardware_with_gains(target_key(target));
  if (tuned.empty()) return;
  const Hardware local = local_hardware(target, braze_get_num_threads());
  const bool is_tuned_here = std::ranges::count(tuned, local) > 0;
  if (is_tuned_here || local.target != "native")
    *this = Advice(*records, is_tuned_here ? local : tuned.front());
}

std::vector<Trial> Advice::trials(const TuningKey& subject) const {
  std::vector<Trial> found = records_->trials(hardware_, subject.structure);
  std::erase_if(found, [&](const Trial& trial) { return !may_fall_in(subject, trial.bucket); });
  return found;
}

Overrule Advice::overrule() const {
  if (records_ == nullptr) return {};
  return [this](const TuningKey& subject) {
    const std::vector<Trial> found = trials(subject);
    return !found.empty() && std::ranges::all_of(found, [](const Trial& trial) {
      return trial.verdict == Verdict::Faster;
    });
  };
}

std::vector<Variant> Advice::variants(const Kernel& kernel, const Target& target) const {
  TuningKey subject;
  std::vector<Trial> gains;
  if (records_ != nullptr) gains = trials(subject = tuning_key_of(kernel));
  std::erase_if(gains, [](const Trial& trial) { return trial.verdict != Verdict::Faster; });
  std::ranges::sort(gains, {},
                    [](const Trial& t) { return std::tie(t.bucket, t.ratio, t.settings); });

  std::vector<Variant> result;
  for (const Design& design : designs_for(kernel, target)) {
    const Bucket* served = nullptr;
    for (const Trial& gain : gains) {
      if (gain.variant != design.suffix || (served && *served == gain.bucket)) continue;
      auto tuned = redraw(kernel, design, gain, target);
      if (!tuned) continue;
      served = &gain.bucket;
      Variant& variant = result.emplace_back(std::move(*tuned));
      variant.suffix += fmt::format("_tuned{}", result.size());
      for (size_t i = subject.axes.size(); i-- > 0;) {
        const When when{name_of(subject.axes[i]), gain.bucket[i], bucket_end(gain.bucket[i])};
        variant.schedule.insert(variant.schedule.begin(), step_on(kernel, subject.axes[i], when));
      }
    }
    result.push_back(design.draw({}));
  }
  return result;
}

bool can_coexist(const Kernel& kernel, const Nest& tuned, const Nest& usual) {
  return tuned.packings == usual.packings || tuning_key_of(kernel).axes.empty();
}

}  // namespace braze
