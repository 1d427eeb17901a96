#include "values/reference.h"

namespace braze::test {

const std::vector<std::string>& targets() {
  static const std::vector<std::string> names = {"cuda:sm_90"};
  return names;
}

/// Each goes through NVRTC twice, and through the host's compiler.
int random_graph_count() { return 60; }

Runner load(const Artifact& artifact) { return load_in_this_process(artifact); }

}  // namespace braze::test
