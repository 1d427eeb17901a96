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

/// It neither waits for the legacy default stream nor holds that up.
Owned<Stream> create_stream();

Owned<Event> create_event();

/// Whether work given to `stream` goes into a graph instead of running.
bool is_capturing(Stream stream);

/// Memory for whatever is queued on `stream` from now on. Null for no bytes.
Address allocate(size_t bytes, Stream stream);

/// Memory on the card. No work that uses it may remain when it is destroyed.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] size_t capacity() const { return capacity_; }

  /// Grows if it must, and then loses its contents. Work that is already on `stream` keeps the old
  /// memory until it is done, and nothing waits.
  Address reserve(size_t bytes, Stream stream);
  /// Comes before a use of `bytes`. Releases a large buffer that no use has half filled for
  /// seconds.
  void trim(size_t bytes, Stream stream);
  /// Frees the memory once the work that is already on `stream` is done.
  void release(Stream stream);

 private:
  Address address_ = nullptr;
  size_t capacity_ = 0;
  std::chrono::steady_clock::time_point last_needed_;
};

}  // namespace braze::runtime::cuda
