#include "runtime/execution/run.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "runtime/execution/fault.h"
#include "runtime/execution/host_program.h"
#include "runtime/threads/threads.h"
#include "runtime/threads/turn.h"

namespace braze::runtime {
namespace {

class CpuRun final : public HostProgram {
 public:
  CpuRun(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         LaunchObserver* observer)
      : HostProgram(binding, binding.buffers()),
        workspace_(workspace),
        launches_(workspace.launches()),
        limit_(thread_limit(binding_.options())),
        helpers_((binding_.options().flags & BRAZE_RUN_ON_OPENMP) != 0 ? Helpers::OpenMP
                                                                       : Helpers::Own),
        scratch_(workspace.reserve_scratch(binding_.scratch_bytes(), limit_.count)),
        observer_(observer) {
    weights = artifact.weights().data();
    arena = workspace.reserve_arena(binding.arena_bytes());
    fault = &record_;
    threads = expected_threads(limit_, helpers_);
    queue = [](braze_call* call, braze_kernel kernel, const int64_t* words, int64_t word_count,
               int64_t tasks, int64_t cycles) {
      attempt<CpuRun>(call, [&](CpuRun& self) {
        self.add({kernel, words, tasks, cycles, self.launch_number, self.launch_after}, word_count);
      });
    };
    wait = [](braze_call* call) {
      attempt<CpuRun>(call, [](CpuRun& self) {
        self.starts_stretch_ = true;
        self.run_queued();
      });
    };
    launch = [](braze_call* call, braze_kernel kernel, const void* arguments, int64_t tasks,
                int64_t cycles) {
      call->queue(call, kernel, static_cast<const int64_t*>(arguments), 0, tasks, cycles);
      call->wait(call);
    };
    run_link = observer != nullptr ? run_and_time_link : run_link_at_once;
    reserve_shared = [](braze_call* call, int64_t bytes) -> void* {
      const auto reserve = [&](CpuRun& self) { self.grow_shared(std::max<int64_t>(bytes, 1)); };
      return attempt<CpuRun>(call, reserve) != 0 ? static_cast<CpuRun*>(call)->shared_ : nullptr;
    };
  }
  CpuRun(const CpuRun&) = delete;
  CpuRun& operator=(const CpuRun&) = delete;
  ~CpuRun() override { launches_.clear(); }

 private:
  static void run_link_at_once(braze_call* band, braze_kernel kernel, const int64_t* words,
                               int64_t /*word_count*/, int64_t tasks, int64_t /*cycles*/) {
    kernel(words, 0, tasks, band->arena);
  }

  static void run_and_time_link(braze_call* band, braze_kernel kernel, const int64_t* words,
                                int64_t word_count, int64_t tasks, int64_t cycles) {
    const auto start = std::chrono::steady_clock::now();
    run_link_at_once(band, kernel, words, word_count, tasks, cycles);
    static_cast<CpuRun*>(band->owner)
        ->observer_->add_link_time(band->position, std::chrono::steady_clock::now() - start);
  }

  void add(const CpuLaunch& next, size_t word_count) {
    if (observer_ == nullptr) return run_or_queue(next, word_count);
    observer_->observe({next, position, std::exchange(starts_stretch_, false), scratch_.start},
                       [&] {
                         run_or_queue(next, word_count);
                         run_queued();
                       });
  }

  void run_or_queue(const CpuLaunch& next, size_t word_count) {
    if (next.tasks <= 0 || poll_.has_stopped()) return;
    take_turn_if_long(next.cycles);
    const bool needs_no_team =
        next.is_tiny() || (limit_.count == 1 && next.cycles <= kCyclesBetweenPolls);
    // A kernel of format 2 may launch others. It is then tiny, and counts on not being queued.
    if (needs_no_team && launches_.is_empty()) {
      next.kernel(next.arguments, 0, next.tasks, scratch_.start);
      return poll_.count(next.cycles);
    }
    if (!launches_.has_room_for(word_count)) run_queued();
    launches_.add(next, word_count);
  }

  void run_queued() {
    if (launches_.is_empty()) return;
    Team team{limit_.count, scratch_.start, scratch_.stride, &poll_};
    if (turn_) {
      turn_->want(launches_.useful_threads(limit_.count));
      team.allowance = Turn::allowance;
    }
    // A profile compares launches, so each gets the threads that its cost asks for.
    run_queue(launches_, team, limit_.is_explicit, helpers_,
              observer_ == nullptr ? &workspace_.team_sizes() : nullptr);
  }

  /// Waits for a turn once the run has proved long enough to be worth a switch of threads.
  void take_turn_if_long(int64_t cycles) {
    constexpr int64_t kShortRunCycles = 500'000;
    if (turn_) return;
    cycles_ += std::min(cycles, kShortRunCycles);
    if (cycles_ >= kShortRunCycles) turn_.emplace(limit_.count);
  }

  void grow_shared(size_t bytes) {
    if (bytes > workspace_.shared_capacity()) run_queued();
    shared_ = workspace_.reserve_shared(bytes);
  }

  void* block_memory(size_t slot, size_t bytes, size_t kept) override {
    return workspace_.reserve_block(slot, bytes, kept);
  }

  void grow_scratch(size_t bytes) override {
    scratch_ = workspace_.reserve_scratch(bytes, limit_.count);
  }

  void copy_to_host(void* to, const void* from, size_t bytes) override {
    check_faults();
    std::memcpy(to, from, bytes);
  }

  void check_faults() override {
    if (record_.code != BRAZE_FAULT_NONE) report_fault(record_, binding_.descriptor());
  }

  Workspace& workspace_;
  LaunchQueue& launches_;
  ThreadLimit limit_;
  Helpers helpers_;
  Workspace::Scratch scratch_;
  void* shared_ = nullptr;
  LaunchObserver* observer_;
  bool starts_stretch_ = true;
  braze_fault record_ = {};
  int64_t cycles_ = 0;
  std::optional<Turn> turn_;
};

}  // namespace

void run(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         LaunchObserver* observer) {
  CpuRun(artifact, binding, workspace, observer).execute();
}

}  // namespace braze::runtime
