#pragma once

// Owners of the driver's memory and handles.

#include <chrono>
#include <cstddef>
#include <memory>
#include <type_traits>

#include "runtime/cuda/driver.h"

namespace braze::runtime::cuda {

struct Destroy {
  void operator()(Stream stream) const { driver().destroy_stream.attempt(stream); }
  void operator()(Event event) const { driver().destroy_event.attempt(event); }
  void operator()(Module module) const { driver().unload_module.attempt(module); }
  void operator()(Graph graph) const { driver().destroy_graph.attempt(graph); }
  void operator()(GraphExec graph) const { driver().destroy_graph_exec.attempt(graph); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// Makes a non-blocking stream: one that does not synchronise with the legacy default stream.
Owned<Stream> create_stream();

Owned<Event> create_event();

/// Whether work given to `stream` goes into a graph instead of running.
bool is_capturing(Stream stream);

/// Allocates memory that work queued on `stream` from now on may use. Returns null for 0 bytes.
Address allocate(size_t bytes, Stream stream);

/// Gives the card back what `allocate` has kept for reuse.
void return_free_memory();

/// A growable block of the card's memory. All work that uses it must end before it is destroyed.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] size_t capacity() const { return capacity_; }

  /// Makes room for `bytes`. Growing loses all but the first `kept` bytes, and does not wait: work
  /// that is already on `stream` keeps the old memory until it is done.
  Address reserve(size_t bytes, Stream stream, size_t kept = 0);
  /// Call before each use of `bytes` bytes. Releases a large buffer if no use has needed half of it
  /// for two seconds.
  void trim(size_t bytes, Stream stream);
  /// Frees the memory once the work that is already on `stream` is done.
  void release(Stream stream);

 private:
  Address address_ = nullptr;
  size_t capacity_ = 0;
  std::chrono::steady_clock::time_point last_needed_;
};

}  // namespace braze::runtime::cuda
