#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "braze/runtime.h"
#include "runtime/execution/pool.h"
#include "runtime/execution/signature.h"

namespace braze::runtime {

/// A caller's tensors, checked against a signature, in the form that generated code takes. A
/// mismatch fails with a message that gives what was expected and what was received. One binding
/// serves many runs, and allocates only to build such a message.
class TensorBinding : public Lendable {
 public:
  explicit TensorBinding(const Signature& signature);

  /// Call this first. Reads the symbols from the inputs' shapes, and derives every other size.
  void bind_shapes(std::span<const braze_tensor> inputs);
  /// Writes every field of `outputs` except `data`.
  void describe_outputs(std::span<braze_tensor> outputs) const;
  /// Checks the outputs' types, and the memory of inputs and outputs alike. `options` must outlive
  /// the run.
  void bind_buffers(std::span<const braze_tensor> outputs, const braze_run_options& options);
  /// Settles the shape of an output that depends on data, and gets its memory.
  void allocate_output(size_t port, const int64_t* shape);

  /// The ports that the code cannot use where they lie: strided inputs, and outputs that have the
  /// memory of an input which is still to be read.
  [[nodiscard]] std::span<const size_t> staged_ports() const { return staged_; }
  [[nodiscard]] const braze_tensor& tensor(size_t port) const { return *tensors_[port]; }
  /// Null for a dense input.
  [[nodiscard]] const int64_t* strides(size_t port) const;

  [[nodiscard]] const braze_descriptor& descriptor() const { return signature_.descriptor(); }
  [[nodiscard]] const braze_run_options& options() const { return *options_; }
  /// The given symbols, and then the computed ones.
  [[nodiscard]] std::span<int64_t> symbols() { return symbols_; }
  /// The address of each port, and then room for that of each block.
  [[nodiscard]] std::span<void*> buffers() { return buffers_; }
  /// Room for a number for each block.
  [[nodiscard]] std::span<size_t> block_slots() { return block_slots_; }
  [[nodiscard]] size_t arena_bytes() const { return sizes_[BRAZE_MEASURE_ARENA_BYTES]; }
  [[nodiscard]] size_t scratch_bytes() const { return sizes_[BRAZE_MEASURE_SCRATCH_BYTES]; }

  [[nodiscard]] size_t port_count() const { return tensors_.size(); }
  [[nodiscard]] bool is_output(size_t port) const { return port >= signature_.inputs().size(); }
  /// 0 for an output whose shape is not known yet.
  [[nodiscard]] size_t measured_bytes(size_t port) const;
  /// The port's name for messages, such as "input 'x'".
  [[nodiscard]] std::string label(size_t port) const;
  /// The values of the model's own symbols, and of the computed ones that `message` names, as text
  /// to follow that message.
  [[nodiscard]] std::string symbol_values(std::string_view message = "") const;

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
  void bind_output(size_t port, const braze_tensor& output);
  void bind_buffer(size_t port);
  void check_alignment(size_t port) const;
  bool check_overlaps();
  void choose_settings(bool shares);

  [[nodiscard]] std::span<const int64_t> measured_shape(size_t port) const;

  [[nodiscard]] std::string origin_of_size(size_t port, int axis) const;
  [[noreturn]] void refuse_type(size_t port, const std::string& detail = "") const;

  const Signature& signature_;
  std::vector<const braze_tensor*> tensors_;  // by port
  const braze_tensor* first_input_ = nullptr;
  const braze_run_options* options_ = nullptr;
  std::vector<void*> buffers_;
  std::vector<size_t> block_slots_;
  std::vector<size_t> staged_;
  std::vector<int64_t> symbols_;
  std::vector<int64_t> sizes_;
  std::vector<AddressRange> ranges_;
};

}  // namespace braze::runtime
