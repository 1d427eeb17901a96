// Tests for faults that show only after many runs, loads or compiles, or at a great size.

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"
#include "runtime/host.h"
#include "support.h"

namespace braze {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Artifact compile_normaliser(double scale = 1) {
  Model model;
  const Value x = model.input("x", DType::F32, {"rows", "columns"});
  model.output("y", softmax(rms_norm(softmax(x * scale, 1), {0}), 1));
  return compile(model);
}

bool gives(const Executable& executable, const Tensor& x, const Tensor& expected) {
  return std::ranges::equal(executable.run({{"x", x}})[0].second.bytes(), expected.bytes());
}

int64_t heap_bytes_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

class Stress : public testing::Test {
 protected:
  Stress() { braze_set_num_threads(3); }
  ~Stress() override { braze_set_num_threads(0); }
};

TEST_F(Stress, EightThreadsAtMixedShapesGiveTheBitsOfOneInFlatMemory) {
  constexpr int kThreads = 8;
  constexpr int kRunsEach = 100'000 / kThreads;
  const Executable executable = Executable::load(compile_normaliser().bytes());
  // The last input is large enough to be shared between workers.
  const std::vector<Tensor> inputs = {sample({1, 1}),  sample({0, 5}),   sample({3, 37}),
                                      sample({17, 8}), sample({2, 130}), sample({90, 200})};
  std::vector<Tensor> expected;
  expected.reserve(inputs.size());
  braze_set_num_threads(1);
  for (const Tensor& x : inputs) expected.push_back(executable.run({{"x", x}})[0].second);
  braze_set_num_threads(3);

  std::atomic<int> wrong = 0;
  const auto run_all = [&](int runs_each) {
    std::vector<std::jthread> callers;
    callers.reserve(kThreads);
    for (int caller = 0; caller < kThreads; ++caller) {
      callers.emplace_back([&, caller] {
        for (int run = 0; run < runs_each; ++run) {
          const size_t which =
              run % 50 == 0 ? inputs.size() - 1 : (run + caller) % (inputs.size() - 1);
          if (!gives(executable, inputs[which], expected[which])) ++wrong;
        }
      });
    }
  };
  run_all(kRunsEach / 10);
  const int64_t before = heap_bytes_in_use();
  run_all(kRunsEach);
  EXPECT_EQ(wrong, 0);
  // The bound leaves room for each caller to get a workspace, but not for a leak of 32 bytes a run.
  EXPECT_LT(heap_bytes_in_use() - before, 2'000'000);
}

TEST_F(Stress, ThreadsThatCompileAtOnceMakeWhatOneWould) {
  constexpr int kThreads = 6;
  std::vector<Artifact> artifacts(kThreads);
  {
    std::latch ready(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        ready.arrive_and_wait();
        artifacts[i] = compile_normaliser(2 + i % 2);
      });
    }
  }
  const std::vector alone = {compile_normaliser(2), compile_normaliser(3)};
  for (int i = 0; i < kThreads; ++i)
    EXPECT_TRUE(std::ranges::equal(artifacts[i].bytes(), alone[i % 2].bytes())) << i;
}

TEST_F(Stress, CompilingLeavesAThreadsStackForSignalsAlone) {
  const auto signal_stack = [] {
    stack_t stack = {};
    sigaltstack(nullptr, &stack);
    return std::tuple(stack.ss_sp, stack.ss_size, stack.ss_flags);
  };
  std::jthread([&] {
    const auto before = signal_stack();
    std::ignore = compile_normaliser();
    EXPECT_EQ(signal_stack(), before);
  }).join();
}

TEST_F(Stress, AThousandLoadsLeakNothing) {
  const Artifact artifact = compile_normaliser();
  const Tensor x = sample({90, 200});
  const auto load_and_run = [&](int count) {
    for (int i = 0; i < count; ++i)
      std::ignore = Executable::load(artifact.bytes()).run({{"x", x}});
  };
  load_and_run(20);
  const int64_t heap = heap_bytes_in_use();
  const int64_t maps = mappings();
  load_and_run(1000);
  // Less than the heap's smallest block for each load.
  EXPECT_LT(heap_bytes_in_use() - heap, 16 * 1000);
  EXPECT_LT(mappings() - maps, 10);
}

TEST_F(Stress, IdleWorkersSleep) {
  const Executable executable = Executable::load(compile_normaliser().bytes());
  std::ignore = executable.run({{"x", sample({500, 500})}});
  const auto uses_the_processor = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(100ms);
    return std::clock() - before > CLOCKS_PER_SEC / 500;
  };
  // Workers spin briefly before they sleep, in case another launch follows.
  int waits = 0;
  while (waits < 20 && uses_the_processor()) ++waits;
  EXPECT_LT(waits, 20);
}

TEST_F(Stress, ATensorMayHaveMoreElementsThanAnInt32Counts) {
  constexpr int64_t kRows = 2'100'001;
  constexpr int64_t kColumns = 1027;
  Model model;
  const Value x = model.input("x", DType::U8, {"rows", "columns"});
  const Value flat = reshape(x, {Dim("rows") * "columns"});
  model.output("shifted", x + 1);
  model.output("columns", reduce_max(x, {0}));
  model.output("place", argmax(flat, 0));
  model.output("taken", take(flat, model.input("at", DType::I64, {1}), 0));

  Tensor input(DType::U8, {kRows, kColumns});
  const int64_t place = input.size() - 5;
  input.set_integer(place, 7);
  const auto outputs =
      Executable::load(compile(model).bytes()).run({{"x", input}, {"at", integers({place})}});
  EXPECT_THAT(outputs[0].second.elements<uint8_t>().last(6), ElementsAre(1, 8, 1, 1, 1, 1));
  EXPECT_EQ(outputs[1].second.integer(kColumns - 5), 7);
  EXPECT_EQ(outputs[2].second.integer(0), place);
  EXPECT_EQ(outputs[3].second.integer(0), 7);
}

/// The CPU quota that the runtime reads from a fake root folder with these files.
int64_t quota_with(const std::map<std::string, std::string>& files) {
  const auto root =
      std::filesystem::path(testing::TempDir()) / ("groups" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const int64_t quota = runtime::processors_in_quota(root);
  remove_all(root);
  return quota;
}

TEST(ControlGroups, LimitTheThreadsToTheLeastQuotaRoundedUp) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:memory:/m\n4:cpu,cpuacct:/a\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}}), std::numeric_limits<int64_t>::max());
}

}  // namespace
}  // namespace braze
