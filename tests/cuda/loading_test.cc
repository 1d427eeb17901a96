// Finding NVIDIA's libraries, compiling with NVRTC, and choosing and launching an image.

#include <cstdlib>
#include <filesystem>

#include "codegen/cuda/nvrtc.h"
#include "cuda/card_support.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/library.h"
#include "runtime/failure.h"
#include "runtime/support.h"

namespace braze::test {
namespace {

namespace fs = std::filesystem;
using runtime::cuda::Library;
using runtime::cuda::LoadedKernels;

/// Whether a library is found at `place` in the folder that `variable` names. Each try runs in a
/// child process, since a library stays loaded once it is found.
bool is_found(const char* variable, const fs::path& place, const char* override_file = "") {
  const fs::path root = fs::path(testing::TempDir()) / ("braze-finder-" + std::to_string(getpid()));
  fs::create_directories((root / place).parent_path());
  fs::create_symlink(std::getenv("BRAZE_NVRTC"), root / place);
  const bool found = holds_in_forked_child([&] {
    setenv(variable, root.c_str(), /*replace=*/1);
    setenv("BRAZE_SAMPLE", override_file, /*replace=*/1);
    return Library::find("BRAZE_SAMPLE", "sample", "cuda_sample").has_value();
  });
  fs::remove_all(root);
  return found;
}

TEST(CudaLibraries, AreFoundInPipPackagesAndToolkits) {
  const fs::path nvidia = "lib/python3.12/site-packages/nvidia";
  EXPECT_TRUE(is_found("VIRTUAL_ENV", nvidia / "cu13/lib/libsample.so.13"));
  EXPECT_TRUE(is_found("CONDA_PREFIX", nvidia / "cuda_sample/lib/libsample.so.12"));
  EXPECT_TRUE(is_found("CUDA_HOME", "lib64/libsample.so.12"));
  EXPECT_TRUE(is_found("CUDA_PATH", "lib/libsample.so.13"));
  EXPECT_FALSE(is_found("CUDA_HOME", "lib64/libsample.so.11"));
}

TEST(CudaLibraries, AreNotSoughtBeyondAnOverride) {
  EXPECT_FALSE(is_found("CUDA_HOME", "lib64/libsample.so.13", "/absent/libsample.so"));
}

TEST(Nvrtc, NamesTheFileThatItCannotLoad) {
  // A new process, because this one may have loaded NVRTC already.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto is_refused = [] {
    setenv("BRAZE_NVRTC", "/absent/libnvrtc.so", /*replace=*/1);
    return testing::Value([] { compile_cuda("", 90); },
                          Refuses("cannot load /absent/libnvrtc.so, which BRAZE_NVRTC names"));
  };
  EXPECT_EXIT(std::_Exit(is_refused() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(Nvrtc, ListsTheArchitecturesThatItKnows) {
  EXPECT_THAT([] { compile_cuda("", 70); }, Refuses("expected one of sm_75, sm_80, "));
}

TEST(Nvrtc, TargetsTheNewestKnownArchitectureThatTheCardRuns) {
  braze_emulator_set_architecture(90);
  EXPECT_EQ(local_cuda_architecture(), 90);
  braze_emulator_set_architecture(91);
  EXPECT_EQ(local_cuda_architecture(), 90);
  braze_emulator_set_architecture(70);
  EXPECT_THAT(local_cuda_architecture, Refuses("card 0 is sm_70, and braze needs sm_75 or later"));
  braze_emulator_set_cards(0);
  EXPECT_THAT(local_cuda_architecture, Refuses("no CUDA card"));
}

constexpr braze_cuda_kernel kStamp = {.size = sizeof(braze_cuda_kernel),
                                      .name = "stamp",
                                      .threads = 1,
                                      .argument_count = 1,
                                      .shared_bytes = 0};

/// A kernel that stores `mark`, to show which image ran.
CudaBinary compile_stamp(int mark, int architecture) {
  return compile_cuda(
      runtime::concat("extern \"C\" __global__ void stamp(long long* to) { *to = ", mark, "; }"),
      architecture);
}

/// Loads the best of `images` and launches it. Returns the mark that the kernel stored, or 0.
int64_t launch_stamp(std::span<const braze_cuda_image> images, int64_t blocks = 1) {
  const OnCard on_card;
  const braze_cuda_code code = {1, &kStamp, std::ssize(images), images.data()};
  const LoadedKernels kernels(code, 0);
  const CardTensor result({}, integers({0}));
  const auto argument = reinterpret_cast<int64_t>(result.data());
  std::vector<void*> pointers;
  kernels.launch(0, blocks, &argument, nullptr, pointers);
  return result.read().integer(0);
}

TEST(CudaImages, TheNewestCubinThatRunsComesBeforePtx) {
  const std::string old = compile_stamp(1, 80).cubin;
  const std::string recent = compile_stamp(2, 86).cubin;
  const std::string ptx = compile_stamp(3, 86).ptx;
  const braze_cuda_image images[] = {
      {80, 0, old.data()}, {86, 0, recent.data()}, {86, 1, ptx.data()}};
  for (const auto& [architecture, mark] : {std::pair(80, 1), {86, 2}, {89, 2}, {90, 3}}) {
    braze_emulator_set_architecture(architecture);
    EXPECT_EQ(launch_stamp(images), mark) << architecture;
  }
}

TEST(CudaImages, AGridMayBeEmptyButNotTooLarge) {
  const std::string cubin = compile_stamp(1, 90).cubin;
  const braze_cuda_image images[] = {{90, 0, cubin.data()}};
  EXPECT_EQ(launch_stamp(images, 0), 0);
  EXPECT_THAT([&] { launch_stamp(images, (int64_t{1} << 32) + 1); },
              testing::ThrowsMessage<runtime::Failure>(testing::HasSubstr(
                  "needs 4294967297 blocks, and a grid holds at most 2147483647")));
}

}  // namespace
}  // namespace braze::test
