#include "ir/loops/module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "ir/diagnostics.h"

namespace braze {

std::string to_string(const Module& module) {
  std::string text =
      fmt::format("weights: {} bytes\narena: {} bytes\n", module.weights_bytes, module.arena_bytes);
  const auto address_text = [&](const Address& address) {
    constexpr std::array kBases = {"port", "weights +", "arena +", "scratch +"};
    const Index block = address.place - std::ssize(module.inputs) - std::ssize(module.outputs);
    const std::string start =
        address.space == Address::Space::Table && prove_nonnegative(block)
            ? fmt::format("block {}", block)
            : fmt::format("{} {}", kBases.at(static_cast<size_t>(address.space)), address.place);
    return address.offset == 0 ? start : fmt::format("{} + {}", start, address.offset);
  };
  for (const auto& [tensor, address] : module.places)
    text += fmt::format("t{}: {}\n", tensor, address_text(address));
  text += to_string(module.steps, [&](size_t position) {
    const PlacedLaunch& call = module.launches[position];
    std::vector<std::string> arguments(call.arguments.size());
    std::ranges::transform(call.arguments, arguments.begin(), address_text);
    return fmt::format("{}({})\n", module.routines[call.routine].variants.back().name,
                       fmt::join(arguments, ", "));
  });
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
