#include "runtime/execution/workspace.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <chrono>
#include <thread>

#include "support.h"

namespace braze::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kLarge = 64 << 20;
constexpr int64_t kSmall = 4096;

/// A pool for a model whose arena has as many bytes as its input has elements.
class Workspaces : public ::testing::Test {
 protected:
  static std::byte* run(const WorkspacePool::Lease& workspace, int64_t bytes) {
    const braze_tensor x = {"x", BRAZE_UINT8, 1, {bytes}, nullptr};
    workspace->binding().bind_shapes({&x, 1});
    return workspace->reserve_arena();
  }

  /// Runs at the large size, and returns an address in the middle of the arena.
  static std::byte* run_large(const WorkspacePool::Lease& workspace) {
    return run(workspace, kLarge) + kLarge / 2;
  }

  /// Whether the page at `place` is given back within 30 s, while `meanwhile` is called repeatedly.
  static bool is_given_back(std::byte* place, auto meanwhile) {
    *place = std::byte{1};
    for (const auto end = std::chrono::steady_clock::now() + 30s;
         std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(5ms)) {
      meanwhile();
      unsigned char is_resident = 0;
      if (mincore(place, 1, &is_resident) != 0 || (is_resident & 1) == 0) return true;
    }
    return false;
  }

  static braze_descriptor describe() {
    static constexpr braze_symbol kSymbol = {"n", 0, kLarge};
    static constexpr braze_axis kAxis = {"n", -1, 0};
    static constexpr braze_port kPort = {sizeof kPort, "x", BRAZE_UINT8, 1, &kAxis, {}, 0, {}, 0};
    braze_descriptor descriptor = {};
    descriptor.symbol_count = descriptor.input_count = 1;
    descriptor.symbols = &kSymbol;
    descriptor.ports = &kPort;
    descriptor.measure = [](const int64_t* symbols, int64_t* sizes) -> int64_t {
      sizes[BRAZE_MEASURE_ARENA_BYTES] = sizes[BRAZE_MEASURE_AXES] = symbols[0];
      sizes[BRAZE_MEASURE_SCRATCH_BYTES] = 0;
      return BRAZE_MEASURE_OK;
    };
    return descriptor;
  }

  const braze_descriptor descriptor_ = describe();
  const Signature signature_{descriptor_};
  WorkspacePool pool_{signature_};
};

TEST_F(Workspaces, GiveBackALargeRunsMemoryWhileSmallRunsGoOn) {
  std::byte* place = run_large(pool_.acquire());
  EXPECT_TRUE(is_given_back(place, [&] { run(pool_.acquire(), kSmall); }));
}

TEST_F(Workspaces, GiveItBackWhenNoRunFollowsEvenInAForkedChild) {
  run_large(pool_.acquire());
  EXPECT_TRUE(holds_in_forked_child([&] {
    std::byte* place = run_large(pool_.acquire());
    return is_given_back(place, [] {});
  }));
}

TEST_F(Workspaces, KeepItWhileSizesAlternate) {
  *run_large(pool_.acquire()) = std::byte{1};
  for (int round = 0; round < 10; ++round) {
    for (int small = 0; small < 100; ++small) run(pool_.acquire(), kSmall);
    const WorkspacePool::Lease lease = pool_.acquire();
    ASSERT_EQ(*run_large(lease), std::byte{1});
    EXPECT_TRUE(lease->tick());
  }
}

}  // namespace
}  // namespace braze::runtime
