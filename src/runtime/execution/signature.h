#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "braze/runtime.h"
#include "runtime/descriptor.h"

namespace braze::runtime {

/// A descriptor's inputs and outputs, arranged for callers and for checking their tensors.
class Signature {
 public:
  /// Where a symbol gets its value.
  struct Origin {
    enum class Kind : uint8_t { Axis, Element, Setting };
    Kind kind;
    size_t input;
    /// Of the axis, the element or the setting.
    int number;
  };

  explicit Signature(const braze_descriptor& descriptor);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  [[nodiscard]] const braze_descriptor& descriptor() const { return descriptor_; }
  [[nodiscard]] const braze_signature& for_callers() const { return for_callers_; }

  /// Inputs, then outputs.
  [[nodiscard]] std::span<const braze_tensor_spec> ports() const { return ports_; }
  [[nodiscard]] std::span<const braze_tensor_spec> inputs() const {
    return ports().first(for_callers_.input_count);
  }
  [[nodiscard]] std::span<const braze_tensor_spec> outputs() const {
    return ports().last(for_callers_.output_count);
  }
  /// For each symbol that a run is given.
  [[nodiscard]] std::span<const Origin> symbol_origins() const { return symbol_origins_; }
  /// Counts a run, and returns how many came before it.
  int64_t count_run() const { return runs_++; }
  /// Random bits, which differ between executables and between processes.
  [[nodiscard]] int64_t entropy() const;

  /// The position of the input called `name`. Tries position `guess` first, which saves a hash
  /// look-up when the caller passes inputs in the graph's order.
  [[nodiscard]] std::optional<size_t> find_input(const char* name, size_t guess) const;

  /// The position of a port's first axis among the sizes that `measure` writes.
  [[nodiscard]] size_t first_size(size_t port) const { return first_sizes_[port]; }
  /// The number of sizes that `measure` writes.
  [[nodiscard]] size_t size_count() const { return first_sizes_.back(); }

 private:
  const braze_descriptor& descriptor_;
  std::vector<braze_tensor_spec> ports_;
  braze_signature for_callers_;
  std::vector<Origin> symbol_origins_;
  std::vector<size_t> first_sizes_ = {BRAZE_MEASURE_AXES};
  std::unordered_map<std::string_view, size_t> inputs_by_name_;
  mutable std::atomic<int64_t> runs_ = 0;
  uint64_t entropy_ = 0;
};

}  // namespace braze::runtime
