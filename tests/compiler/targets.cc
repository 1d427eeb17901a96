#include <algorithm>

#include "target/target.h"
#include "values/guarded.h"
#include "values/reference.h"

namespace braze::test {

// The linker redirects every call of find_target to find_test_target, which reaches the original as
// find_real_target.
Target find_real_target(const std::string& name) asm("__real_" FIND_TARGET);
Target find_test_target(const std::string& name) asm("__wrap_" FIND_TARGET);

/// "v4-split" has the schedules of x86-64-v4 and its extensions, but no instruction beyond this
/// CPU's or AVX2: LLVM splits each 64-byte vector among narrower registers, and dot instructions
/// take their portable form. "unfused" is this CPU with no budget for code.
Target find_test_target(const std::string& name) {
  if (name == "unfused") {
    Target target = find_real_target("native");
    target.code_budget = 0;
    return target;
  }
  if (name != "v4-split") return find_real_target(name);
  const Target instructions =
      find_real_target(std::min<std::string>(find_real_target("native").name, "x86-64-v3"));
  Target target = find_real_target("x86-64-v4+avx512vnni+avx512bf16");
  target.expands_dots = true;
  target.features = instructions.features;
  target.has_fma = instructions.has_fma;
  target.has_f16_casts = instructions.has_f16_casts;
  return target;
}

/// x86-64-v2 is here because it has only four lanes, no Fma and no float16 instructions.
const std::vector<std::string>& targets() {
  static const std::vector<std::string> names = {"native", "x86-64-v2", "v4-split"};
  return names;
}

int random_graph_count() { return 200; }

Runner load(const Artifact& artifact) { return load_in_this_process(artifact); }

Runner load_guarded(const Artifact& artifact) {
  return std::bind_front(run_between_guard_pages, Executable::load(artifact.bytes()));
}

}  // namespace braze::test
