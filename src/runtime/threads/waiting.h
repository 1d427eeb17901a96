#pragma once

// How the runtime's threads wait for each other: they spin for a while, and then sleep.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <thread>

namespace braze::runtime {

/// Data this far apart shares no cache line, nor the pair of lines that x86 prefetches together.
inline constexpr size_t kCacheSeparation = 128;

/// Long enough to span a serial kernel, or a caller's own work between two runs.
inline constexpr auto kTimeBeforeSleeping = std::chrono::milliseconds(1);

inline void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // `yield` does nothing on a core with one hardware thread, whereas `isb` stalls for some cycles.
  asm volatile("isb");
#endif
}

/// Spins until `done()` is true. Returns false if it gives up, after `patience`.
bool spin_until(auto done, std::chrono::nanoseconds patience = kTimeBeforeSleeping) {
  using Clock = std::chrono::steady_clock;
  // After this long a thread yields, in case the thread that it waits for needs its processor.
  constexpr auto kTimeBeforeYielding = std::chrono::microseconds(50);
  constexpr int kSpinsPerClockReading = 32;
  for (const auto start = Clock::now();;) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (done()) return true;
      relax();
    }
    const auto waited = Clock::now() - start;
    if (waited > patience) return false;
    if (waited > kTimeBeforeYielding) std::this_thread::yield();
  }
}

/// A count of events, which threads can sleep on. Signalling makes no system call unless one does.
class EventCount {
 public:
  [[nodiscard]] uint32_t value() const { return count_; }

  void signal() {
    ++count_;
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  void sleep_while(uint32_t seen) {
    ++sleepers_;
    while (count_ == seen) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleepers_;
  }

 private:
  void futex(int operation, uint32_t argument) {
    syscall(SYS_futex, &count_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> count_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace braze::runtime
