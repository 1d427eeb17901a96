#include "frontend/importers/source_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "braze/error.h"

namespace braze {
namespace {

namespace fs = std::filesystem;

auto RefusesAsChanged() {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr("changed while it was being read"));
}

/// A model that has been read, with its weights beside it.
class ModelFolder : public ::testing::Test {
 protected:
  ModelFolder() { EXPECT_EQ(std::string(text_in(files_.read_all(files_.model()))), "model"); }
  ~ModelFolder() override { fs::remove_all(folder_); }

  static fs::path make_folder() {
    const fs::path folder = ::testing::TempDir() + "braze-files-" + std::to_string(getpid());
    fs::create_directory(folder);
    std::ofstream(folder / "model") << "model";
    std::ofstream(folder / "weights") << "1111";
    return folder;
  }

  std::string read_weights() {
    return std::string(text_in(files_.read_all(files_.open_beside("weights"))));
  }

  void replace(const char* name) {
    std::ofstream(folder_ / "new") << "other";
    fs::rename(folder_ / "new", folder_ / name);
  }

  const fs::path folder_ = make_folder();
  ModelFiles files_{folder_ / "model"};
};

TEST_F(ModelFolder, IsReadIfNothingChanges) {
  EXPECT_EQ(read_weights(), "1111");
  EXPECT_NO_THROW(files_.check_unchanged());
}

TEST_F(ModelFolder, IsRefusedIfAnOpenFileIsTruncated) {
  const SourceFile weights = files_.open_beside("weights");
  fs::resize_file(folder_ / "weights", 1);
  EXPECT_THAT([&] { files_.read_all(weights); }, RefusesAsChanged());
}

TEST_F(ModelFolder, IsRefusedIfTheWeightsAreReplacedBetweenTwoReads) {
  read_weights();
  replace("weights");
  EXPECT_THAT([&] { read_weights(); }, RefusesAsChanged());
}

TEST_F(ModelFolder, IsRefusedIfBytesChangeAndTheFilesTimeDoesNot) {
  read_weights();
  const auto time = fs::last_write_time(folder_ / "weights");
  std::ofstream(folder_ / "weights") << "1121";
  fs::last_write_time(folder_ / "weights", time);
  EXPECT_THAT([&] { files_.check_unchanged(); }, RefusesAsChanged());
}

TEST_F(ModelFolder, MayLoseItsModelsNameOnlyIfTheModelStandsAlone) {
  replace("model");
  EXPECT_NO_THROW(files_.check_unchanged());
  read_weights();
  EXPECT_THAT([&] { files_.check_unchanged(); }, RefusesAsChanged());
}

}  // namespace
}  // namespace braze
