#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "runtime/threads/waiting.h"

namespace braze::runtime {

/// The base of an item that one run at a time may use. A new item is in use.
class alignas(kCacheSeparation) Lendable {
 public:
  bool try_acquire() { return !in_use_.exchange(true, std::memory_order_acquire); }
  void release() { in_use_.store(false, std::memory_order_release); }

 private:
  template <typename>
  friend class Pool;

  std::atomic<bool> in_use_ = true;
  Lendable* next_ = nullptr;
};

/// Lends an item to each concurrent run. The list of items only grows, so it needs no lock, which a
/// forked child could otherwise inherit in the locked state.
template <typename Item>
class Pool {
  struct Release {
    void operator()(Item* item) const {
      if constexpr (requires { item->end_run(); }) item->end_run();
      item->release();
    }
  };

 public:
  using Lease = std::unique_ptr<Item, Release>;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (Lendable* item = head_; item != nullptr;)
      delete static_cast<Item*>(std::exchange(item, item->next_));
  }

  /// An idle item, or else a new one that is made from `arguments`.
  Lease acquire(const auto&... arguments) {
    for (Lendable* item = head_; item != nullptr; item = item->next_) {
      if (item->try_acquire()) return Lease(static_cast<Item*>(item));
    }
    auto* item = new Item(arguments...);
    while (!head_.compare_exchange_weak(item->next_, item)) {
    }
    return Lease(item);
  }

 private:
  std::atomic<Lendable*> head_ = nullptr;
};

}  // namespace braze::runtime
