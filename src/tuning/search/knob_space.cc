#include "tuning/search/knob_space.h"

#include <algorithm>

#include "lowering/passes.h"

namespace braze::tuning {
namespace {

/// A kernel of fewer cycles runs on one thread anyway, so idle threads do not count against it.
constexpr int64_t kSharedCycles = 100'000;
/// A candidate is pruned if it is estimated at more than this many times the default's cycles.
constexpr int64_t kHopelessCycles = 3;
/// The vector registers that a tile needs for operands, in addition to its accumulators.
constexpr int kOperandRegisters = 4;

Digest digest_of(const Variant& variant) { return Digest().add(to_string(variant.schedule)); }

}  // namespace

Forecast forecast(const Nest& nest, const SymbolValues& sizes) {
  const Function function = build_loops(nest);
  Forecast result{.applies = std::ranges::all_of(
                      function.precondition.sizes,
                      [&](const Index& slack) { return value_at(slack, sizes) >= 0; }),
                  .tasks = value_at(product(extents_of(function.tasks)), sizes),
                  .cycles = value_at(function.cycles, sizes),
                  .accumulators = 0};
  // A run cuts tasks that are spread as finely as its threads need.
  if (nest.spread) result.tasks = INT64_MAX;
  for (const ScheduledStage& scheduled : nest.stages) {
    if (!scheduled.stage.combiner) continue;
    int64_t copies = 1;
    for (const NestLoop& loop : scheduled.loops) copies *= loop.stepping.copies[0];
    result.accumulators = std::max(result.accumulators, copies);
  }
  return result;
}

KnobSpace::KnobSpace(const Kernel& kernel, Design design, const Target& target, SymbolValues sizes,
                     int64_t threads)
    : kernel_(kernel),
      design_(std::move(design)),
      target_(target),
      sizes_(std::move(sizes)),
      threads_(threads) {
  const Variant usual = design_.draw({});
  usual_ = forecast(replay(kernel, usual.schedule), sizes_);
  schedules_.insert(digest_of(usual));
  find_knobs(usual);
}

void KnobSpace::find_knobs(const Variant& usual) {
  const auto add = [&](Knob knob) {
    if (std::ranges::count(knobs_, knob.name, &Knob::name) > 0) return;
    if (std::ranges::count(knob.choices, knob.usual) == 0)
      knob.choices.insert(std::ranges::lower_bound(knob.choices, knob.usual), knob.usual);
    knobs_.push_back(std::move(knob));
  };
  for (const Knob& knob : usual.knobs) {
    for (const int64_t value : knob.choices) {
      const auto turned = draw({{knob.name, value}});
      if (!turned || schedules_.contains(digest_of(*turned))) continue;
      add(knob);
      // Changing one knob may make the sketch ask for knobs that the default does not use.
      for (const Knob& other : turned->knobs) {
        if (std::ranges::count(usual.knobs, other.name, &Knob::name) == 0) add(other);
      }
    }
  }
}

std::vector<int> KnobSpace::lengths() const {
  std::vector<int> result;
  result.reserve(knobs_.size());
  for (const Knob& knob : knobs_) result.push_back(static_cast<int>(knob.choices.size()));
  return result;
}

Settings KnobSpace::settings_at(const Point& point) const {
  Settings settings;
  for (size_t i = 0; i < knobs_.size(); ++i) {
    const int64_t value = knobs_[i].choices[point[i]];
    if (value != knobs_[i].usual) settings[knobs_[i].name] = value;
  }
  return settings;
}

std::optional<Point> KnobSpace::point_of(const Settings& settings) const {
  Point point;
  for (const auto& [name, usual, choices] : knobs_) {
    const auto found =
        std::ranges::find(choices, settings.contains(name) ? settings.at(name) : usual);
    if (found == choices.end()) return std::nullopt;
    point.push_back(static_cast<int>(found - choices.begin()));
  }
  return settings_at(point) == settings ? std::optional(point) : std::nullopt;
}

std::optional<Variant> KnobSpace::draw(const Settings& settings) const {
  try {
    return design_.draw(settings);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool KnobSpace::admit(const Settings& settings, bool prunes) {
  const auto variant = draw(settings);
  if (!variant || !schedules_.insert(digest_of(*variant)).second) return false;
  const Nest nest = replay(kernel_, variant->schedule);
  const Forecast candidate = forecast(nest, sizes_);
  return candidate.applies && !(prunes && is_hopeless(candidate));
}

bool KnobSpace::is_hopeless(const Forecast& candidate) const {
  if (target_.is_gpu()) return false;
  const bool idles =
      usual_.cycles > kSharedCycles && candidate.tasks < std::min(usual_.tasks, threads_);
  const bool spills =
      candidate.accumulators >
      std::max<int64_t>(usual_.accumulators, target_.vector_registers - kOperandRegisters);
  return idles || spills || candidate.cycles / kHopelessCycles > usual_.cycles;
}

}  // namespace braze::tuning
