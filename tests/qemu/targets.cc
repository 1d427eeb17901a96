#include <memory>

#include "qemu/guest.h"
#include "values/guarded.h"
#include "values/reference.h"

namespace braze::test {

const std::vector<std::string>& targets() {
  static const std::vector<std::string> names = {"aarch64"};
  return names;
}

int random_graph_count() { return 40; }

Runner load(const Artifact& artifact) {
  const std::string_view bytes(reinterpret_cast<const char*>(artifact.bytes().data()),
                               artifact.bytes().size());
  const Machine machine =
      bytes.find("aarch64+dotprod") == std::string_view::npos ? Machine() : Machine{.cpu = "max"};
  return std::bind_front(&Guest::run, std::make_shared<Guest>(artifact, machine));
}

/// The guest has no guards.
Runner load_guarded(const Artifact& artifact) { return load(artifact); }

}  // namespace braze::test
