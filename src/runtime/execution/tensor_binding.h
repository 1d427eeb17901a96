#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "braze/runtime.h"
#include "runtime/execution/signature.h"

namespace braze::runtime {

/// A caller's tensors, checked against a signature, in the form that generated code takes. A
/// mismatch fails with a message that gives what was expected and what was received. One binding
/// serves many runs, and allocates only to build such a message.
class TensorBinding {
 public:
  explicit TensorBinding(const Signature& signature);

  /// Call this first. Reads the symbols from the inputs' shapes, and derives every other size.
  void bind_shapes(std::span<const braze_tensor> inputs);
  /// Writes every field of `outputs` except `data`.
  void describe_outputs(std::span<braze_tensor> outputs) const;
  /// Checks the outputs' types, and the memory of inputs and outputs alike.
  void bind_buffers(std::span<const braze_tensor> outputs);

  [[nodiscard]] const int64_t* symbols() const { return symbols_.data(); }
  [[nodiscard]] void* const* buffers() const { return buffers_.data(); }
  [[nodiscard]] size_t arena_bytes() const { return sizes_[BRAZE_MEASURE_ARENA_BYTES]; }
  [[nodiscard]] size_t scratch_bytes() const { return sizes_[BRAZE_MEASURE_SCRATCH_BYTES]; }

  [[nodiscard]] size_t port_count() const { return buffers_.size(); }
  [[nodiscard]] bool is_output(size_t port) const { return port >= signature_.inputs().size(); }
  [[nodiscard]] size_t measured_bytes(size_t port) const;
  /// The port's name for messages, such as "input 'x'".
  [[nodiscard]] std::string label(size_t port) const;

 private:
  struct AddressRange {
    uintptr_t begin;
    uintptr_t end;
    size_t port;
  };

  void match_names(std::span<const braze_tensor> inputs);
  void check_declared_type(size_t port) const;
  void read_symbols();
  void measure();
  void check_measured_shape(size_t port) const;
  void check_output_count(size_t count) const;
  void bind_buffer(size_t port);
  void check_overlaps();

  [[nodiscard]] std::span<const int64_t> measured_shape(size_t port) const;

  [[nodiscard]] std::string symbol_values() const;
  [[nodiscard]] std::string origin_of_size(size_t port, int axis) const;
  [[noreturn]] void refuse_type(size_t port, const std::string& detail = "") const;

  const Signature& signature_;
  std::vector<const braze_tensor*> tensors_;  // by port
  std::vector<void*> buffers_;                // by port
  std::vector<int64_t> symbols_;
  std::vector<int64_t> sizes_;
  std::vector<AddressRange> ranges_;
};

}  // namespace braze::runtime
