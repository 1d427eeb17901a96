// Only the file's layout is read. Its code is never loaded.

#include <algorithm>

#include "fuzz/readers.h"
#include "ir/diagnostics.h"
#include "runtime/artifact/format.h"
#include "runtime/failure.h"

namespace braze::fuzz {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::max(a.data(), b.data()) < std::min(a.data() + a.size(), b.data() + b.size());
}

}  // namespace

void read_artifact(std::string_view input) {
  const auto file = std::as_bytes(std::span(input));
  std::vector<runtime::TargetSections> targets;
  try {
    targets = runtime::parse_artifact(file).targets;
  } catch (const runtime::Failure& failure) {
    if (failure.status() != BRAZE_BAD_ARTIFACT) throw;
    refuse("{}", failure.what());
  }
  if (targets.empty()) internal_error("an artifact has no members");
  for (const auto& [code, weights] : targets) {
    for (const auto part : {code, weights}) {
      if (part.empty()) continue;
      const auto start = static_cast<size_t>(part.data() - file.data());
      if (start > file.size() || part.size() > file.size() - start)
        internal_error("a part of an artifact lies outside it");
    }
  }
  // Targets may share weights, but never code.
  for (size_t i = 0; i < targets.size(); ++i) {
    for (const runtime::TargetSections& earlier : std::span(targets).first(i)) {
      if (overlap(earlier.code, targets[i].code)) internal_error("two targets' code overlaps");
    }
  }
}

}  // namespace braze::fuzz
