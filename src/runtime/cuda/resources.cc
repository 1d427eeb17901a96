#include "runtime/cuda/resources.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/cuda/context.h"
#include "runtime/execution/workspace.h"
#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

/// The current card's pool. The driver's own pool unmaps all that is free at every wait, and its
/// settings belong to the program. This one keeps up to an eighth of the card for later runs.
Pool pool() {
  static std::mutex mutex;
  // Never destroyed, because a static object's destructor may free an executable.
  static auto& pools = *new std::map<int, Pool>;
  const int card = current_device();
  const std::scoped_lock lock(mutex);
  if (const auto found = pools.find(card); found != pools.end()) return found->second;
  const BesideCaptures scope;
  size_t total = 0;
  driver().get_total_memory(&total, card);
  Pool made = nullptr;
  const PoolProperties properties = {.card = card};
  driver().create_pool(&made, &properties);
  uint64_t kept = total / 8;
  driver().set_pool_attribute(made, kPoolAttributeReleaseThreshold, &kept);
  return pools[card] = made;
}

}  // namespace

Owned<Stream> create_stream() {
  Stream stream = nullptr;
  driver().create_stream(&stream, kStreamNonBlocking);
  return Owned<Stream>(stream);
}

Owned<Event> create_event() {
  Event event = nullptr;
  driver().create_event(&event, kEventDisableTiming);
  return Owned<Event>(event);
}

bool is_capturing(Stream stream) {
  int status = kCaptureStatusNone;
  driver().get_capture_status(stream, &status);
  return status != kCaptureStatusNone;
}

Address allocate(size_t bytes, Stream stream) {
  if (bytes == 0) return nullptr;
  Address address = nullptr;
  const Result result = driver().allocate.attempt(&address, bytes, pool(), stream);
  if (result == Result::OutOfMemory) {
    fail(BRAZE_OUT_OF_MEMORY, "the CUDA card is out of memory: cannot allocate ", bytes, " bytes");
  }
  driver().allocate.check(result);
  return address;
}

void return_free_memory() { driver().trim_pool(pool(), 0); }

DeviceBuffer::~DeviceBuffer() {
  if (address_ != nullptr) driver().free_now.attempt(address_);
}

Address DeviceBuffer::reserve(size_t bytes, Stream stream, size_t kept) {
  if (bytes <= capacity_) return address_;
  // Grow by at least a quarter, so that a sequence that lengthens by one at each run rarely
  // reallocates. The old memory is freed first, unless some of it has to be kept.
  kept = std::min(kept, capacity_);
  const size_t capacity = std::max(bytes, capacity_ + (kept == 0 ? capacity_ / 4 : capacity_));
  if (kept == 0) release(stream);
  Address larger = allocate(capacity, stream);
  if (kept > 0) driver().copy(larger, address_, kept, stream);
  release(stream);
  address_ = larger;
  capacity_ = capacity;
  return address_;
}

void DeviceBuffer::trim(size_t bytes, Stream stream) {
  constexpr auto kTimeToKeep = std::chrono::seconds(2);
  if (std::max(capacity_, bytes) <= kAlwaysKeptBytes) return;
  const auto now = std::chrono::steady_clock::now();
  if (bytes >= capacity_ / 2) {
    last_needed_ = now;
  } else if (now - last_needed_ > kTimeToKeep) {
    release(stream);
  }
}

void DeviceBuffer::release(Stream stream) {
  capacity_ = 0;
  if (address_ != nullptr) driver().free(std::exchange(address_, nullptr), stream);
}

}  // namespace braze::runtime::cuda
