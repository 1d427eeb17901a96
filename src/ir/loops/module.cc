#include "ir/loops/module.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/diagnostics.h"

namespace braze {

std::string to_string(const Module& module) {
  std::string text =
      fmt::format("weights: {} bytes\narena: {} bytes\n", module.weights_bytes, module.arena_bytes);
  for (const PlacedLaunch& call : module.launches) {
    std::vector<std::string> arguments;
    for (const auto& [space, place, offset] : call.arguments) {
      constexpr std::array kBases = {"port", "weights +", "arena +", "scratch +"};
      arguments.push_back(fmt::format("{} {}", kBases.at(static_cast<size_t>(space)), place));
      if (offset != 0) arguments.back() += fmt::format(" + {}", offset);
    }
    text += fmt::format("{}({})\n", module.routines[call.routine].variants.back().name,
                        fmt::join(arguments, ", "));
  }
  for (const Repetition& repetition : module.repetitions) text += to_string(repetition);
  for (const Chain& chain : module.chains) text += to_string(chain);
  return text;
}

void verify(const Module& module) {
  for (const PlacedLaunch& call : module.launches) {
    const Function& function = module.routines[call.routine].variants.back();

    const auto locals = std::ranges::count(function.buffers, Storage::Local, &Buffer::storage);
    if (std::ssize(call.arguments) + locals != std::ssize(function.buffers)) {
      internal_error("{} is called with {} arguments", function.name, call.arguments.size());
    }
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Address& written = call.arguments[i];
      if (function.buffers[i].storage != Storage::Output) continue;
      if (std::ranges::count(call.arguments, written) > 1)
        internal_error("{} of {} overlaps another argument", function.buffers[i].name,
                       function.name);
    }
  }
}

}  // namespace braze
