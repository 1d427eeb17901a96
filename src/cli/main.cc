#include <fmt/format.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <span>
#include <vector>

#include "cli/cli.h"
#include "support/visible.h"

namespace {

bool names_torch_export(const char* word) {
  return strcasecmp(std::filesystem::path(word).extension().c_str(), ".pt2") == 0;
}

/// Replaces this process by the Python package's command, since only PyTorch can read `file`.
/// Returns only if Python cannot start.
void hand_over_to_python(const char* file, std::span<char*> arguments) {
  // A build folder holds the package in python/, beside this program.
  constexpr const char* kScript = R"(
import os, sys
sys.path.insert(0, os.path.join(os.path.dirname(sys.argv.pop(1)), "python"))
file = sys.argv.pop(1)
try:
    from braze.__main__ import main
except ImportError as error:
    sys.exit(f"braze: {file}: a torch.export file needs braze's Python package: {error}")
sys.exit(main())
)";
  std::error_code unknown;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", unknown);
  const std::string name = braze::visible(file);
  std::vector<const char*> words = {BRAZE_INTERPRETER, "-P",         "-c",
                                    kScript,           self.c_str(), name.c_str()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execvp(words[0], const_cast<char* const*>(words.data()));
  fmt::print(stderr, "braze: {}: a torch.export file needs Python, and {} cannot run: {}\n", name,
             words[0], std::strerror(errno));
}

}  // namespace

int main(int argc, char** argv) {
  const std::span<char*> arguments = std::span(argv, argc).subspan(std::min(argc, 1));
  const auto file = std::ranges::find_if(arguments, names_torch_export);
  if (file == arguments.end()) return braze::run_cli(argc, argv, {"/proc/self/exe"});
  hand_over_to_python(*file, arguments);
  return 1;
}
