#include "runtime/cuda/resources.h"

#include <algorithm>
#include <utility>

#include "runtime/execution/workspace.h"
#include "runtime/failure.h"

namespace braze::runtime::cuda {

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
  const Result result = driver().allocate.attempt(&address, bytes, stream);
  if (result == Result::OutOfMemory) {
    fail(BRAZE_OUT_OF_MEMORY, "the CUDA card is out of memory: cannot allocate ", bytes, " bytes");
  }
  driver().allocate.check(result);
  return address;
}

DeviceBuffer::~DeviceBuffer() {
  if (address_ != nullptr) driver().free_now.attempt(address_);
}

Address DeviceBuffer::reserve(size_t bytes, Stream stream) {
  if (bytes <= capacity_) return address_;
  // Free the old memory first. Grow by at least a quarter, so that a sequence that lengthens by one
  // at each run rarely reallocates.
  const size_t capacity = std::max(bytes, capacity_ + capacity_ / 4);
  release(stream);
  address_ = allocate(capacity, stream);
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
