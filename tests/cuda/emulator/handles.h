#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "failure.h"

namespace braze::emulator {

struct HandleCount {
  static inline int64_t live = 0;
  static inline uintptr_t made = 0;
};

/// The objects behind one kind of opaque handle. No handle is reused, so a stale one is caught.
template <typename Handle, typename Object>
class Handles {
 public:
  /// Handles that a process keeps for good are not counted as live resources.
  explicit Handles(const char* kind, bool is_counted = true)
      : kind_(kind), weight_(is_counted ? 1 : 0) {}

  Handle add(Object object) {
    // The shift avoids the small numbers that name the default streams.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto handle = reinterpret_cast<Handle>(++HandleCount::made << 8);
    objects_.emplace(handle, std::move(object));
    HandleCount::live += weight_;
    return handle;
  }

  Object& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the {} was destroyed or never made", kind_);
    }
    return found->second;
  }

  Object remove(Handle handle) {
    Object object = std::move((*this)[handle]);
    objects_.erase(handle);
    HandleCount::live -= weight_;
    return object;
  }

 private:
  const char* kind_;
  int weight_;
  std::map<Handle, Object> objects_;
};

}  // namespace braze::emulator
