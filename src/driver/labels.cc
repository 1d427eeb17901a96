#include "driver/labels.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <string_view>

namespace braze {
namespace {

constexpr size_t kMostKinds = 5;
constexpr size_t kLongestKind = 32;

/// "Softmax 'probs'" gives "Softmax", and "the gradient of pd_op.exp %2" gives "exp_grad".
std::string kind_of(std::string_view node) {
  std::string suffix;
  for (const std::string_view prefix : {"the gradient of ", "pd_op.", "aten."}) {
    for (; node.starts_with(prefix); node.remove_prefix(prefix.size())) {
      if (prefix.ends_with(' ')) suffix = "_grad";
    }
  }
  node = node.substr(0, node.find(' '));
  if (node.ends_with(".default")) node.remove_suffix(std::string_view(".default").size());
  std::string kind(node.substr(0, kLongestKind));
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  std::ranges::replace_if(kind, std::not_fn(is_plain), '_');
  return kind + suffix;
}

}  // namespace

std::vector<std::string> kernel_labels(const Program& program) {
  std::vector<std::string> labels(program.kernels.size());
  for (const Launch& launch : std::views::reverse(program.launches)) {
    // Keep the last nodes, since a launch's first nodes are often only views of its operands.
    std::vector<std::string> kinds;
    for (const std::string& node : std::views::reverse(launch.nodes)) {
      if (kinds.size() == kMostKinds) break;
      std::string kind = kind_of(node);
      if (std::ranges::count(kinds, kind) == 0) kinds.push_back(std::move(kind));
    }
    labels[launch.kernel] = fmt::to_string(fmt::join(kinds.rbegin(), kinds.rend(), "."));
  }
  return labels;
}

}  // namespace braze
