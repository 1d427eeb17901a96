#pragma once

// Python's arrays as the runtime's tensors, and back. Everything here needs the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <vector>

#include "braze/runtime.h"
#include "braze/tensor.h"

namespace braze::python {

namespace nb = nanobind;

using DLPackTensor = nb::ndarray<nb::ro>;

/// `tensor` as a runtime tensor. The caller must check its strides and device, which this ignores.
braze_tensor view_of(const char* role, const char* name, const DLPackTensor& tensor);

/// A copy of `view`, which must be dense and in host memory.
Tensor copy_of(const braze_tensor& view);

nb::dlpack::dtype dlpack_dtype(braze_dtype dtype);

/// A mapping from names to NumPy arrays or DLPack tensors, viewed as dense tensors. It copies only
/// an input that is strided, unaligned or byte-swapped, and keeps all that it views alive.
class HostTensors {
 public:
  /// An output has to be writable, and usable where it lies.
  enum class Role : uint8_t { Input, Output };

  explicit HostTensors(nb::handle mapping, Role role = Role::Input);

  [[nodiscard]] std::span<const braze_tensor> tensors() const { return tensors_; }

 private:
  void add(nb::handle name, nb::object value);
  void add_dlpack(const char* name, nb::handle value);
  void add_array(const char* name, braze_dtype dtype, nb::object array);

  Role role_;
  const char* role_name_;
  std::vector<braze_tensor> tensors_;
  std::vector<nb::object> owners_;
  std::vector<DLPackTensor> dlpack_owners_;
};

/// An uninitialised NumPy array of `tensor`'s dtype and shape, aligned to 64 bytes. Sets its
/// `data`.
nb::object allocate_array(braze_tensor& tensor);

/// Whether `output`, from `braze_infer_outputs`, has a shape that only the run can give.
bool is_unsized(const braze_tensor& output);

/// Replaces each of `outputs` that has a namesake in `given` by that. Returns which were replaced.
/// The runtime later checks their dtypes and shapes.
std::vector<bool> use_given(std::span<braze_tensor> outputs, std::span<const braze_tensor> given);

/// Host memory for an output whose shape a run has just found. Making one needs no GIL.
class LateOutput {
 public:
  explicit LateOutput(const braze_tensor& output) noexcept;

  /// Its data is null if there was not enough memory.
  [[nodiscard]] const braze_tensor& tensor() const { return tensor_; }
  /// A NumPy array that takes over the memory.
  nb::object into_array() &&;

 private:
  braze_tensor tensor_;
  std::unique_ptr<void, void (*)(void*)> memory_;
};

}  // namespace braze::python
