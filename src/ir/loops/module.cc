#include "ir/loops/module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "ir/diagnostics.h"

namespace braze {

Argument argument_of(const Function& variant, BufferId buffer) {
  const auto packing = std::ranges::find(variant.packings, buffer, &Packing::buffer);
  return {buffer, packing != variant.packings.end() ? std::optional(*packing) : std::nullopt};
}

std::vector<Argument> arguments_of(const Routine& routine) {
  const Function& last = routine.variants.back();
  std::vector<Argument> arguments;
  for (const Buffer& buffer : last.buffers) {
    if (buffer.storage != Storage::Local)
      arguments.push_back(argument_of(last, static_cast<BufferId>(arguments.size())));
  }
  const auto parameters = static_cast<BufferId>(arguments.size());
  for (const Function& variant : routine.variants) {
    for (BufferId buffer = 0; buffer < parameters && variant.packings != last.packings; ++buffer) {
      if (Argument own = argument_of(variant, buffer); std::ranges::count(arguments, own) == 0)
        arguments.push_back(std::move(own));
    }
  }
  return arguments;
}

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
    for (const Index& size : call.sizes) arguments.push_back(to_string(size));
    return fmt::format("{}({})\n", module.routines[call.routine].variants.back().name,
                       fmt::join(arguments, ", "));
  });
  for (const Chain& chain : module.chains) text += to_string(chain);
  return text;
}

void verify(const Module& module) {
  for (const PlacedLaunch& call : module.launches) {
    const Function& function = module.routines[call.routine].variants.back();
    const std::vector<Argument> expected = arguments_of(module.routines[call.routine]);
    if (call.arguments.size() != expected.size()) {
      internal_error("{} is called with {} arguments", function.name, call.arguments.size());
    }
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Address& written = call.arguments[i];
      if (function.buffers[expected[i].buffer].storage != Storage::Output) continue;
      if (std::ranges::count(call.arguments, written) > 1)
        internal_error("{} of {} overlaps another argument", function.buffers[i].name,
                       function.name);
    }
  }
}

}  // namespace braze
