#pragma once

#include <cuda.h>

#include <cstddef>
#include <map>
#include <span>

namespace braze::emulator {

/// Fresh memory is filled with this byte, so that it reads as NaN in every float type.
inline constexpr int kPoison = 0xff;

/// The host memory behind an allocation, far enough from any other that overruns do not reach it.
class Storage {
 public:
  /// The bytes of unused address space on each side.
  static constexpr size_t kGap = 16 << 20;

  explicit Storage(size_t size);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

struct Allocation {
  Allocation(CUdeviceptr address, size_t size, int card)
      : address(address), card(card), storage(size) {}

  CUdeviceptr address;
  int card;
  Storage storage;
  /// Whether the stream or the graph that allocates this memory has reached the allocation.
  bool is_ready = false;
  /// Whether a free has been requested, though its stream may not have reached it yet.
  bool is_released = false;
};

/// The memory of all cards. Addresses are never reused, and the host cannot follow them.
class Memory {
 public:
  CUdeviceptr allocate(size_t size, int card);
  void set_ready(CUdeviceptr address, bool is_ready);
  /// Stops counting an allocation, which stays usable until it is erased.
  void release(CUdeviceptr address);
  void erase(CUdeviceptr address) { allocations_.erase(address); }

  /// The allocation that `address` is in or just past, or null.
  [[nodiscard]] const Allocation* find(CUdeviceptr address) const;
  /// Null if work that runs now on `card` may use `address`. Otherwise describes what is at that
  /// address, for an error message.
  [[nodiscard]] const char* obstacle(CUdeviceptr address, int card) const;
  /// For work that is being queued: fails unless the range is within one allocation.
  void check_range(CUdeviceptr address, size_t size) const;
  /// For work that runs now on `card`: the host's address of a range that passed `check_range`.
  [[nodiscard]] std::byte* access(CUdeviceptr address, int card) const;

  [[nodiscard]] size_t allocation_count() const { return allocation_count_; }
  [[nodiscard]] size_t allocated_bytes() const { return allocated_bytes_; }

 private:
  /// Above any host address, and aligned only to the 256 bytes that a card guarantees.
  static constexpr CUdeviceptr kFirstAddress = (CUdeviceptr{1} << 56) + 256;

  std::map<CUdeviceptr, Allocation> allocations_;
  CUdeviceptr next_address_ = kFirstAddress;
  size_t allocation_count_ = 0;
  size_t allocated_bytes_ = 0;
};

}  // namespace braze::emulator
