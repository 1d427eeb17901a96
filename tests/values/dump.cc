#include "values/dump.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "braze/compiler.h"

namespace braze::test {

Dump::Dump(const Model& model, const std::string& target, Precision precision) {
  const std::filesystem::path folder =
      testing::TempDir() + "braze-dump-" + std::to_string(getpid());
  setenv("BRAZE_DUMP", folder.c_str(), 1);
  compile(model, {.target = target, .precision = precision});
  unsetenv("BRAZE_DUMP");
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::getline(std::ifstream(entry.path()), files_[entry.path().filename()], '\0');
  }
  std::filesystem::remove_all(folder);
}

const std::string& Dump::operator[](const std::string& ending) const {
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    if (file->first.ends_with(ending)) return file->second;
  }
  throw Error("no dumped file ends in " + ending);
}

}  // namespace braze::test
