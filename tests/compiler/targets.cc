#include "values/reference.h"

namespace braze::test {

/// The oldest level has four lanes, no Fma and no float16 instructions.
const std::vector<std::string>& targets() {
  static const std::vector<std::string> names = {"native", "x86-64-v2"};
  return names;
}

int random_graph_count() { return 200; }

}  // namespace braze::test
