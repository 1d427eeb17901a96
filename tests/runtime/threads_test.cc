#include "runtime/threads/threads.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "braze/runtime.h"
#include "runtime/host.h"
#include "runtime/threads/taker.h"
#include "runtime/threads/turn.h"
#include "support.h"

namespace braze::runtime {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ExitedWithCode;

constexpr int64_t kLong = 100'000'000;
constexpr int kMostThreads = 64;

using Body = std::function<void(int64_t begin, int64_t end, std::byte* scratch)>;

/// A launch that runs `body`, and waits for all earlier ones.
struct TestLaunch : CpuLaunch {
  TestLaunch(int64_t tasks, int64_t cycles, Body body)
      : CpuLaunch{call, this, tasks, cycles, 0, ~uint64_t{0}}, body(std::move(body)) {}

  static void call(const void* self, int64_t begin, int64_t end, void* scratch) {
    static_cast<const TestLaunch*>(self)->body(begin, end, static_cast<std::byte*>(scratch));
  }

  Body body;
};

/// Each thread has one byte of scratch memory.
std::array<std::byte, kMostThreads> scratch_bytes;
StopPoll never({});

void run_on(int threads, LaunchQueue& queue, Helpers helpers = Helpers::Own,
            StopPoll& poll = never) {
  run_queue(queue, {threads, scratch_bytes.data(), 1, &poll}, true, helpers);
}

void run_on(int threads, const CpuLaunch& launch, Helpers helpers = Helpers::Own,
            StopPoll& poll = never) {
  LaunchQueue queue;
  queue.add(launch, 0);
  run_on(threads, queue, helpers, poll);
}

/// Has two threads meet. Returns false if no other has come after a long time.
bool meet(std::atomic<int>& arrivals) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  ++arrivals;
  while (arrivals < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return arrivals >= 2;
}

/// Runs two tasks, and makes the calling thread's task wait for a helper thread. Returns whether a
/// helper came. The helper calls `visit` once, even if it takes both tasks.
bool meet_a_helper(const std::function<void()>& visit = [] {}, Helpers helpers = Helpers::Own) {
  const auto caller = std::this_thread::get_id();
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  std::atomic<bool> met = false;
  run_on(2,
         TestLaunch(2, kLong,
                    [&](int64_t, int64_t, std::byte*) {
                      if (std::this_thread::get_id() != caller && !met) {
                        visit();
                        met = true;
                      }
                      while (!met && std::chrono::steady_clock::now() < deadline)
                        std::this_thread::yield();
                    }),
         helpers);
  return met;
}

std::string name_of_helper(Helpers helpers) {
  std::array<char, 16> name = {};
  EXPECT_TRUE(meet_a_helper([&] { pthread_getname_np(pthread_self(), name.data(), name.size()); },
                            helpers));
  return name.data();
}

TEST(CpuLaunch, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 3, kMostThreads}) {
    for (const int64_t tasks : {1, 2, 7, 8, 9, 1000, 4099}) {
      for (const int64_t cycles : {int64_t{0}, int64_t{40'000}, kLong}) {
        std::vector<int> visits(tasks);
        run_on(threads, TestLaunch(tasks, cycles, [&](int64_t begin, int64_t end, std::byte*) {
                 EXPECT_LT(begin, end);
                 for (int64_t task = begin; task < end; ++task) ++visits.at(task);
               }));
        EXPECT_THAT(visits, Each(1)) << tasks << " tasks on " << threads << " threads";
      }
    }
  }
}

TEST(CpuLaunch, GivesConcurrentPiecesTheirOwnScratch) {
  std::array<std::atomic<int>, kMostThreads> users = {};
  run_on(kMostThreads, TestLaunch(64, kLong, [&](int64_t, int64_t, std::byte* scratch) {
           std::atomic<int>& count = users.at(scratch - scratch_bytes.data());
           EXPECT_EQ(++count, 1);
           std::this_thread::sleep_for(200us);
           --count;
         }));
}

TEST(CpuLaunch, StaysInOnePieceOnTheCallerWhenShort) {
  int pieces = 0;
  const auto caller = std::this_thread::get_id();
  run_on(kMostThreads, TestLaunch(1000, 10'000, [&](int64_t, int64_t, std::byte*) {
           EXPECT_EQ(std::this_thread::get_id(), caller);
           ++pieces;
         }));
  EXPECT_EQ(pieces, 1);
}

TEST(Workers, HelpASecondCallerToo) {
  std::atomic<int> arrivals = 0;
  // The first run holds one worker, so the second's other seat goes to the next.
  ASSERT_TRUE(meet_a_helper([&] {
    run_on(3, TestLaunch(3, kLong,
                         [&](int64_t, int64_t, std::byte*) { EXPECT_TRUE(meet(arrivals)); }));
  }));
}

TEST(LaunchQueue, OverlapsLaunchesThatDoNotWaitForEachOther) {
  std::atomic<int> arrivals = 0;
  LaunchQueue queue;
  std::deque<TestLaunch> launches;
  for (const int64_t number : {0, 1}) {
    TestLaunch& launch = launches.emplace_back(
        1, kLong, [&](int64_t, int64_t, std::byte*) { EXPECT_TRUE(meet(arrivals)); });
    launch.number = number;
    launch.after = 0;
    queue.add(launch, 0);
  }
  run_on(2, queue);
}

TEST(LaunchQueue, StartsNoTaskBeforeItsDependencesHaveEnded) {
  constexpr int kLaunches = 150;
  std::mt19937_64 random(1);
  LaunchQueue queue;
  for (const int threads : {1, 2, 5, kMostThreads, 3, kMostThreads}) {
    std::deque<TestLaunch> launches;
    // These are not atomic, so TSan sees any order that the queue fails to give.
    std::vector<std::vector<int>> visits(kLaunches);
    for (int64_t i = 0, number = 0; i < kLaunches; ++i) {
      const auto body = [&, i](int64_t begin, int64_t end, std::byte*) {
        for (int earlier = 0; earlier < i; ++earlier) {
          if (launches[i].follows(launches[earlier])) {
            ASSERT_EQ(std::ranges::count(visits[earlier], 1), launches[earlier].tasks);
          }
        }
        for (int64_t task = begin; task < end; ++task) ++visits[i][task];
      };
      const int64_t cycles = std::array<int64_t, 3>{100, 20'000, kLong}.at(random() % 3);
      TestLaunch& launch = launches.emplace_back(1 + random() % 100, cycles, body);
      visits[i].resize(launch.tasks);
      const int64_t step = i == 0 ? 1 : static_cast<int64_t>(random() % 4);
      launch.number = number += step;
      launch.after = step == 0 ? launches[i - 1].after : 0;
      for (int earlier = 0; earlier < i && step > 0; ++earlier) {
        const int64_t distance = number - launches[earlier].number;
        if (distance <= BRAZE_LAUNCH_WINDOW && random() % 16 == 0)
          launch.after |= (launches[earlier].after << 1 | 1) << (distance - 1);
      }
      queue.add(launch, 0);
    }
    run_on(threads, queue);
    EXPECT_THAT(visits, Each(Each(1))) << threads << " threads";
  }
}

TEST(Workers, UseNoProcessorOnceIdle) {
  run_on(kMostThreads, TestLaunch(1000, kLong, [](int64_t, int64_t, std::byte*) {}));
  const auto is_quiet = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(100ms);
    return std::clock() - before < CLOCKS_PER_SEC / 200;
  };
  int tries = 0;
  while (tries < 100 && !is_quiet()) ++tries;
  EXPECT_LT(tries, 100);
}

TEST(TeamSize, FollowsTheCountThatIsFastest) {
  TeamSize size;
  for (const int fastest : {16, 2, 8, 1, 16}) {
    int chosen_often = 0;
    for (int run = 0; run < 8000; ++run) {
      const int count = size.choose(16);
      const int slowness = std::max(count, fastest) / std::min(count, fastest);
      size.observe(16, 500'000, slowness * 100us);
      chosen_often += count == fastest ? 1 : 0;
    }
    EXPECT_GT(chosen_often, 6000) << fastest;
  }
}

TEST(CpuLaunch, StopsInTheMiddleWhenItsPollSaysSo) {
  for (const int threads : {1, 3}) {
    StopPoll poll({.flags = 0, .should_stop = [](void*) { return 1; }, .context = nullptr});
    std::atomic<int64_t> done = 0;
    const TestLaunch launch(10'000, 10'000 * kLong, [&](int64_t begin, int64_t end, std::byte*) {
      std::this_thread::sleep_for(1ms);
      done += end - begin;
    });
    run_on(threads, launch, Helpers::Own, poll);
    EXPECT_TRUE(poll.has_stopped());
    const int64_t before = done;
    EXPECT_LT(before, launch.tasks);
    run_on(threads, launch, Helpers::Own, poll);
    EXPECT_EQ(done, before);
  }
}

TEST(Taker, StartsOnItsOwnShareAndGoesOnToTheOthers) {
  std::vector<int64_t> order;
  const TestLaunch launch(9, kLong, [&](int64_t begin, int64_t end, std::byte*) {
    for (int64_t task = begin; task < end; ++task) order.push_back(task);
  });
  LaunchQueue queue;
  queue.add(launch, 0);
  queue.open({3, scratch_bytes.data(), 1, &never});
  Taker(queue, 1).step();
  EXPECT_THAT(order, ::testing::ElementsAre(3, 4, 5, 6, 7, 8, 0, 1, 2));
}

TEST(Workers, WakeFromSleep) {
  ASSERT_TRUE(meet_a_helper());
  std::this_thread::sleep_for(50ms);
  EXPECT_TRUE(meet_a_helper());
}

TEST(Workers, RoundAsTheCallerDoes) {
  ASSERT_TRUE(meet_a_helper());
  int rounding = FE_TONEAREST;
  std::fesetround(FE_UPWARD);
  meet_a_helper([&] { rounding = std::fegetround(); });
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(rounding, FE_UPWARD);
}

TEST(Workers, StartAgainInAForkedChild) {
  ASSERT_TRUE(meet_a_helper());
  EXPECT_TRUE(holds_in_forked_child([] { return meet_a_helper(); }));
}

/// The allowance falls to one thread for a while. Returns whether a helper comes afterwards.
bool survives_a_dip(Helpers helpers, int threads) {
  static std::atomic<bool> is_low;
  is_low = false;
  std::atomic<int> arrivals = 0;
  std::atomic<bool> have_met = true;
  const TestLaunch dip(1, kLong, [](int64_t, int64_t, std::byte*) {
    std::this_thread::sleep_for(5ms);
    is_low = true;
    std::this_thread::sleep_for(5ms);
  });
  TestLaunch rise(1, kLong, [](int64_t, int64_t, std::byte*) {
    std::this_thread::sleep_for(5ms);
    is_low = false;
  });
  TestLaunch meeting(2, kLong, [&](int64_t, int64_t, std::byte*) {
    if (!meet(arrivals)) have_met = false;
  });
  rise.number = 1;
  meeting.number = 2;
  LaunchQueue queue;
  for (const TestLaunch* launch : {&dip, &std::as_const(rise), &std::as_const(meeting)})
    queue.add(*launch, 0);
  const auto allowance = [](int seats) { return is_low ? 1 : seats; };
  run_queue(queue, {threads, scratch_bytes.data(), 1, &never, allowance}, true, helpers);
  return have_met;
}

TEST(Workers, ComeBackAfterADipInTheAllowance) {
  for (const int threads : {2, kMostThreads}) EXPECT_TRUE(survives_a_dip(Helpers::Own, threads));
}

/// Run this in a child process, because loading libgomp cannot be undone.
bool openmp_helps_on_request_until_a_fork() {
  const auto is_own = [](Helpers helpers) { return name_of_helper(helpers) == "braze-worker"; };
  const bool own_before = is_own(Helpers::OpenMP);
  void* library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto in_parallel = reinterpret_cast<int (*)()>(dlsym(library, "omp_in_parallel"));
  const auto set_size = reinterpret_cast<void (*)(int)>(dlsym(library, "omp_set_num_threads"));
  set_size(1);
  const bool own_if_too_few = is_own(Helpers::OpenMP);
  const bool cuts_for_one = expected_threads({kMostThreads, false}, Helpers::OpenMP) == 1 &&
                            expected_threads({kMostThreads, false}, Helpers::Own) == kMostThreads;
  set_size(2);
  bool on_openmp = false;
  meet_a_helper([&] { on_openmp = in_parallel() != 0; }, Helpers::OpenMP);
  return own_before && own_if_too_few && cuts_for_one && on_openmp &&
         survives_a_dip(Helpers::OpenMP, 2) && is_own(Helpers::Own) &&
         holds_in_forked_child([&] { return is_own(Helpers::OpenMP); });
}

TEST(OpenMPDeathTest, HelpsOnlyOnRequestAndNeverInAForkedChild) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(openmp_helps_on_request_until_a_fork() ? 0 : 1), ExitedWithCode(0), "");
}

TEST(ThreadLimit, ComesFromTheCallThenTheEnvironmentThenTheMachine) {
  const auto default_with = [](const char* variable) {
    setenv("BRAZE_NUM_THREADS", variable, 1);
    braze_set_num_threads(0);
    return braze_get_num_threads();
  };
  EXPECT_EQ(default_with("37"), 37);
  braze_set_num_threads(5);
  EXPECT_EQ(braze_get_num_threads(), 5);
  for (const char* nonsense : {"", "0", "-3", "many", "37x", "99999999999999999999"}) {
    EXPECT_EQ(default_with(nonsense), usable_processors()) << nonsense;
  }
}

TEST(ThreadLimit, FollowsTheAffinityMask) {
  EXPECT_TRUE(holds_in_forked_child([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && usable_processors() == 1;
  }));
}

TEST(Turns, ALoneRunKeepsEveryProcessor) {
  const Turn turn(kMostThreads);
  EXPECT_EQ(Turn::allowance(kMostThreads), kMostThreads);
}

TEST(Turns, ARunWaitsWhileEveryProcessorHasATurnButOnlyUntilOneLapses) {
  const auto start = std::chrono::steady_clock::now();
  std::deque<Turn> turns;
  for (int i = 0; i < usable_processors(); ++i) turns.emplace_back(kMostThreads);
  turns.emplace_back(kMostThreads);
  EXPECT_GE(std::chrono::steady_clock::now() - start, Turn::kLength);
  EXPECT_EQ(Turn::allowance(kMostThreads), 1);
}

TEST(Turns, ANarrowRunLeavesItsShareToAWideOne) {
  const Turn wide(kMostThreads);
  Turn narrow(kMostThreads);
  EXPECT_EQ(Turn::allowance(kMostThreads), std::clamp(usable_processors() / 2, 1, kMostThreads));
  narrow.want(1);
  EXPECT_EQ(Turn::allowance(kMostThreads), std::clamp(usable_processors() - 1, 1, kMostThreads));
}

TEST(Turns, EveryOneOfManyCallersGetsItsTurns) {
  constexpr int kTurnsEach = 200;
  std::atomic<int> taken = 0;
  {
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < kTurnsEach; ++i) {
          const Turn turn(kMostThreads);
          ++taken;
          std::this_thread::yield();
        }
      });
    }
  }
  EXPECT_EQ(taken, 8 * kTurnsEach);
}

TEST(Threads, ARunsOwnCountReplacesTheProcesssOnlyWithItsFlag) {
  braze_run_options options = {
      .flags = 0, .should_stop = nullptr, .context = nullptr, .threads = 77};
  EXPECT_EQ(thread_limit(options).count, braze_get_num_threads());
  options.flags = BRAZE_RUN_SETS_THREADS;
  EXPECT_EQ(thread_limit(options).count, 77);
}

}  // namespace
}  // namespace braze::runtime
