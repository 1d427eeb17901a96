#pragma once

// Python's arrays as the runtime's tensors, and back. Everything here needs the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <span>
#include <vector>

#include "braze/runtime.h"

namespace braze::python {

namespace nb = nanobind;

/// A mapping from names to NumPy arrays or DLPack tensors, viewed as dense tensors. It copies only
/// an array that is strided, unaligned or byte-swapped, and keeps all that it views alive.
class Inputs {
 public:
  explicit Inputs(nb::handle mapping);

  [[nodiscard]] std::span<const braze_tensor> tensors() const { return tensors_; }

 private:
  using DLPackTensor = nb::ndarray<nb::ro, nb::device::cpu>;

  void add(nb::object name, nb::object value);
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
