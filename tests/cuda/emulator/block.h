#pragma once

#include <boost/context/fiber.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "failure.h"

namespace braze::emulator {

/// A barrier or a shuffle. All is inlined and nothing is merged, so each has its own address.
struct Site {
  const void* address = nullptr;
  int line = 0;
};

/// Runs the threads of a block as fibres, each until it waits or exits, always in the same order.
class Block {
 public:
  /// Every thread runs `body`.
  Block(unsigned size, std::function<void()> body);

  /// Runs all threads to their end. Throws the first thread's Failure, or one for divergence.
  void run();

  [[nodiscard]] unsigned size() const { return threads_.size(); }
  /// Changes whenever all threads meet: at each barrier, and when the block starts. Never 0.
  [[nodiscard]] uint32_t phase() const { return phase_; }
  /// The phase in which the block started.
  [[nodiscard]] uint32_t first_phase() const { return first_phase_; }

  // For the running thread.
  [[nodiscard]] unsigned thread_index() const { return running_; }
  void barrier(Site site);
  uint64_t shuffle_xor(uint64_t bits, int distance, Site site);

 private:
  enum class State { Ready, AtBarrier, AtShuffle, Exited };

  struct Thread {
    State state = State::Ready;
    Site site;
    int distance = 0;
    uint64_t offered = 0;
    uint64_t received = 0;
    /// The thread while it waits, and the scheduler while the thread runs.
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
  unsigned running_ = 0;
  uint32_t phase_ = 0;
  uint32_t first_phase_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace braze::emulator
