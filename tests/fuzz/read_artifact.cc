// Only the file's layout is read. Its code is never loaded.

#include "fuzz/readers.h"
#include "ir/diagnostics.h"
#include "runtime/failure.h"
#include "runtime/format.h"

namespace braze::fuzz {

void read_artifact(std::string_view input) {
  const auto file = std::as_bytes(std::span(input));
  std::vector<runtime::Member> members;
  try {
    members = runtime::read_members(file);
  } catch (const runtime::Failure& failure) {
    if (failure.status() != BRAZE_BAD_ARTIFACT) throw;
    refuse("{}", failure.what());
  }
  if (members.empty()) internal_error("an artifact has no members");
  size_t end = 0;
  for (const auto& [code, weights] : members) {
    for (const auto part : {code, weights}) {
      const auto start = static_cast<size_t>(part.data() - file.data());
      if (start < end || start > file.size() || part.size() > file.size() - start)
        internal_error("an artifact's parts overlap, or lie outside it");
      end = start + part.size();
    }
  }
}

}  // namespace braze::fuzz
