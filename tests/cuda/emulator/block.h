#pragma once

#include <boost/context/fiber.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "failure.h"

namespace braze::emulator {

/// Where a kernel calls a barrier or a shuffle. Kernels are fully inlined and calls are never
/// merged, so each site has its own address.
struct Site {
  const void* address = nullptr;
  int line = 0;
};

constexpr size_t kWarpSize = 32;

/// What a thread shows to the rest of its warp: a shuffle's value, or its registers.
using Offer = std::array<uint64_t, 3>;
/// Each thread's offer, or nothing if it has exited.
using Offers = std::array<std::optional<Offer>, kWarpSize>;

/// Runs the threads of a block as fibres, each until it waits or exits, always in the same order.
class Block {
 public:
  /// Every thread runs `body`.
  Block(unsigned size, std::function<void()> body);

  /// Runs all threads to their end. Throws a Failure for the first thread that faults, or if
  /// threads wait at different sites.
  void run();

  [[nodiscard]] unsigned size() const { return threads_.size(); }
  /// A counter that advances at each barrier, and when a block starts. Never 0 during a run.
  [[nodiscard]] uint32_t phase() const { return phase_; }
  /// The phase in which the block started.
  [[nodiscard]] uint32_t first_phase() const { return first_phase_; }

  // Called by the running thread.
  [[nodiscard]] unsigned thread_index() const { return running_; }
  void barrier(Site site);
  /// Waits for the warp. The result is valid until this thread next waits.
  const Offers& exchange(const Offer& offer, Site site);

 private:
  enum class State { Ready, AtBarrier, AtShuffle, Exited };

  struct Thread {
    State state = State::Ready;
    Site site;
    Offer offer = {};
    /// The fibre to switch to: the thread's own while it waits, and the scheduler's while it runs.
    boost::context::fiber other_side;
  };

  void resume(Thread& thread);
  void wait(State state, Site site);
  /// Runs a warp until each of its threads has exited or is at a barrier.
  void run_warp(std::span<Thread> warp);
  /// Fails unless all of `group` that have not exited wait where `first` does.
  void check_convergence(const Thread& first, std::span<const Thread> group) const;

  std::function<void()> body_;
  std::vector<Thread> threads_;
  /// From the last exchange of the warp that is running.
  Offers offers_;
  unsigned running_ = 0;
  uint32_t phase_ = 0;
  uint32_t first_phase_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace braze::emulator
