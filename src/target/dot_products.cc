#include "target/dot_products.h"

#include <fmt/format.h>

namespace braze {

std::string_view feature_for(const DotInstruction& instruction, const Target& target) {
  const std::string all = fmt::format(",{},{},", target.features, target.extensions);
  for (const std::string_view feature : instruction.features) {
    if (!feature.empty() && all.find(fmt::format(",{},", feature)) != std::string::npos)
      return feature;
  }
  return {};
}

std::vector<const DotInstruction*> dot_instructions_of(const Target& target) {
  std::vector<const DotInstruction*> found;
  for (const DotInstruction& instruction : dot_instructions()) {
    if (!feature_for(instruction, target).empty()) found.push_back(&instruction);
  }
  return found;
}

const DotInstruction* find_dot_instruction(const Expr& term, const Target& target) {
  for (const DotInstruction& instruction : dot_instructions()) {
    if (computes(instruction, term) && !feature_for(instruction, target).empty())
      return &instruction;
  }
  return nullptr;
}

}  // namespace braze
