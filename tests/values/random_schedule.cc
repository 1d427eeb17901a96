#include "values/random_schedule.h"

namespace braze::test {

std::vector<Variant> with_random_knobs(const Kernel& kernel, const Target& target, Random& random) {
  const std::vector<Design> designs = designs_for(kernel, target);
  const Design& design = designs[random() % designs.size()];
  Settings settings;
  for (const Knob& knob : design.draw({}).knobs) {
    if (random() % 2 == 0) settings[knob.name] = knob.choices[random() % knob.choices.size()];
  }
  Variant turned = design.draw(settings);
  turned.suffix = "_turned";
  return reachable(kernel, {turned, designs.back().draw({})});
}

}  // namespace braze::test
