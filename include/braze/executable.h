#pragma once

// The C++ wrapper of the runtime's C API, which is in runtime.h.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "braze/error.h"
#include "braze/runtime.h"
#include "braze/tensor.h"

namespace braze {

/// Turns the status of a C API call into an Error.
inline void throw_if_failed(braze_status status) {
  if (status != BRAZE_OK) throw Error(braze_last_error());
}

/// A loaded artifact, which many threads may run at once. Copies share it. Failures throw Error.
///
///   Executable executable = Executable::load(compile(model).bytes());
///   Tensor y = executable.run({{"x", x}})[0].second;
class Executable {
 public:
  /// The outputs with their names, in the graph's order.
  using Outputs = std::vector<std::pair<std::string, Tensor>>;

  static Executable load(const std::filesystem::path& file) {
    braze_executable* handle = nullptr;
    throw_if_failed(braze_load(file.c_str(), &handle));
    return Executable(handle);
  }

  /// Shares the weights with other processes. The file must not be rewritten while it is loaded.
  static Executable load_mapped(const std::filesystem::path& file) {
    braze_executable* handle = nullptr;
    throw_if_failed(braze_load_mapped(file.c_str(), &handle));
    return Executable(handle);
  }

  static Executable load(std::span<const std::byte> bytes) {
    braze_executable* handle = nullptr;
    throw_if_failed(braze_load_memory(bytes.data(), bytes.size(), &handle));
    return Executable(handle);
  }

  /// Shares the bytes of `file`, which must not change while they are loaded.
  static Executable load(const Tensor& file) {
    braze_executable* handle = nullptr;
    throw_if_failed(braze_load_borrowed(file.bytes().data(), file.bytes().size(), &handle));
    return Executable(handle, file);
  }

  [[nodiscard]] std::span<const braze_tensor_spec> inputs() const {
    return {signature().inputs, signature().input_count};
  }
  [[nodiscard]] std::span<const braze_tensor_spec> outputs() const {
    return {signature().outputs, signature().output_count};
  }
  [[nodiscard]] std::string target() const { return signature().target; }

  /// The artifact that was loaded.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    size_t size = 0;
    const void* start = braze_get_artifact(handle(), &size);
    return {static_cast<const std::byte*>(start), size};
  }

  /// The handle for the C API. Use it with `braze_run` to write into buffers that you reuse.
  [[nodiscard]] const braze_executable* handle() const { return handle_.get(); }

  /// The C API's view of a tensor. It borrows both arguments.
  static braze_tensor view(const std::string& name, const Tensor& tensor) {
    if (tensor.shape().size() > BRAZE_MAX_RANK) {
      throw Error("tensor '" + name + "': expected at most " + std::to_string(BRAZE_MAX_RANK) +
                  " axes, got " + std::to_string(tensor.shape().size()));
    }
    braze_tensor view{.name = name.c_str(),
                      .dtype = static_cast<braze_dtype>(tensor.dtype()),
                      .rank = static_cast<int32_t>(tensor.shape().size()),
                      .shape = {},
                      .data = tensor.bytes().data()};
    std::ranges::copy(tensor.shape(), view.shape);
    return view;
  }

  Outputs run(const NamedTensors& inputs) const {  // NOLINT(modernize-use-nodiscard)
    return run_with(0, inputs);
  }

  /// `flags` are those of `braze_run_options` that need no other field.
  [[nodiscard]] Outputs run_with(uint64_t flags, const NamedTensors& inputs) const {
    std::vector<braze_tensor> in;
    in.reserve(inputs.size());
    for (const auto& [name, tensor] : inputs) in.push_back(view(name, tensor));

    std::vector<braze_tensor> out(outputs().size());
    throw_if_failed(braze_infer_outputs(handle(), in.data(), in.size(), out.data(), out.size()));
    Outputs results(out.size());
    for (size_t i = 0; i < out.size(); ++i) {
      if (std::count(out[i].shape, out[i].shape + out[i].rank, -1) > 0) continue;
      out[i].data = allocate(&results, i, &out[i]);
    }
    const braze_run_options options = {.flags = flags | BRAZE_RUN_ALLOCATES,
                                       .should_stop = nullptr,
                                       .context = &results,
                                       .allocate = try_to_allocate};
    throw_if_failed(
        braze_run_with(handle(), &options, in.data(), in.size(), out.data(), out.size()));
    return results;
  }

 private:
  static void* allocate(void* results, size_t position, const braze_tensor* output) {
    auto& [name, tensor] = (*static_cast<Outputs*>(results))[position];
    name = output->name;
    tensor =
        Tensor(static_cast<DType>(output->dtype), {output->shape, output->shape + output->rank});
    return tensor.bytes().data();
  }

  static void* try_to_allocate(void* results, size_t position,
                               const braze_tensor* output) noexcept {
    try {
      return allocate(results, position, output);
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  explicit Executable(braze_executable* handle, const Tensor& borrowed = {})
      : handle_(handle, [borrowed](braze_executable* loaded) { braze_free(loaded); }) {}

  [[nodiscard]] const braze_signature& signature() const { return *braze_get_signature(handle()); }

  std::shared_ptr<braze_executable> handle_;
};

}  // namespace braze
