#pragma once

// Python's arrays as the runtime's tensors, and back. Everything here needs the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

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
/// an array that is strided, unaligned or byte-swapped, and keeps all that it views alive.
class Inputs {
 public:
  explicit Inputs(nb::handle mapping);

  [[nodiscard]] std::span<const braze_tensor> tensors() const { return tensors_; }

 private:
  void add(nb::handle name, nb::object value);
  void add_dlpack(const char* name, nb::handle value);
  void add_array(const char* name, braze_dtype dtype, nb::object array);

  std::vector<braze_tensor> tensors_;
  std::vector<nb::object> owners_;
  std::vector<DLPackTensor> dlpack_owners_;
};

/// An uninitialised NumPy array of `tensor`'s dtype and shape, aligned to 64 bytes. Sets its
/// `data`.
nb::object allocate_array(braze_tensor& tensor);

}  // namespace braze::python
