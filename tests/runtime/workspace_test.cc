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

using Lease = Pool<Workspace>::Lease;

class Workspaces : public ::testing::Test {
 protected:
  static std::byte* run(const Lease& workspace, int64_t bytes) {
    return workspace->reserve_arena(bytes);
  }

  /// Runs at the large size, and returns an address in the middle of the arena.
  static std::byte* run_large(const Lease& workspace) {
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

  Pool<Workspace> pool_;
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

TEST_F(Workspaces, AreSharedByRunsThatTakeTurnsButNotByConcurrentOnes) {
  std::byte* first = run(Workspace::borrow(), kSmall);
  const Lease held = Workspace::borrow();
  EXPECT_EQ(run(held, kSmall), first);
  EXPECT_NE(run(Workspace::borrow(), kSmall), first);
}

TEST_F(Workspaces, KeepItWhileSizesAlternate) {
  *run_large(pool_.acquire()) = std::byte{1};
  for (int round = 0; round < 10; ++round) {
    for (int small = 0; small < 100; ++small) run(pool_.acquire(), kSmall);
    const Lease lease = pool_.acquire();
    ASSERT_EQ(*run_large(lease), std::byte{1});
    EXPECT_TRUE(lease->tick());
  }
}

}  // namespace
}  // namespace braze::runtime
