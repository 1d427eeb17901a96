#include "arrays.h"

// NumPy's own API reads an array in nanoseconds, and only it can describe a bfloat16 one.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ir/diagnostics.h"
#include "names.h"

namespace braze::python {
namespace {

struct Spelling {
  braze_dtype dtype;
  char numpy_kind;
  int numpy_type;
  nb::dlpack::dtype_code dlpack_code;
  int bytes;
};

using enum nb::dlpack::dtype_code;

/// In the order of braze_dtype.
constexpr auto kSpellings = std::to_array<Spelling>({
    {BRAZE_BOOL, 'b', NPY_BOOL, Bool, 1},
    {BRAZE_INT8, 'i', NPY_INT8, Int, 1},
    {BRAZE_INT16, 'i', NPY_INT16, Int, 2},
    {BRAZE_INT32, 'i', NPY_INT32, Int, 4},
    {BRAZE_INT64, 'i', NPY_INT64, Int, 8},
    {BRAZE_UINT8, 'u', NPY_UINT8, UInt, 1},
    {BRAZE_UINT16, 'u', NPY_UINT16, UInt, 2},
    {BRAZE_UINT32, 'u', NPY_UINT32, UInt, 4},
    {BRAZE_UINT64, 'u', NPY_UINT64, UInt, 8},
    {BRAZE_FLOAT16, 'f', NPY_FLOAT16, Float, 2},
    {BRAZE_BFLOAT16, '\0', NPY_NOTYPE, Bfloat, 2},
    {BRAZE_FLOAT32, 'f', NPY_FLOAT32, Float, 4},
    {BRAZE_FLOAT64, 'f', NPY_FLOAT64, Float, 8},
});

/// Called at first use, so that the command line starts without NumPy.
void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

std::string class_of(nb::handle value) { return nb::inst_name(value).c_str(); }

std::optional<braze_dtype> dtype_of(PyArrayObject* array) {
  const PyArray_Descr& descr = *PyArray_DESCR(array);
  if (PyArray_ISUSERDEF(array)) {
    const nb::str name = nb::type_name(reinterpret_cast<PyObject*>(descr.typeobj));
    const bool is_bfloat16 = std::string_view(name.c_str()).ends_with("bfloat16");
    return is_bfloat16 ? std::optional(BRAZE_BFLOAT16) : std::nullopt;
  }
  for (const Spelling& spelling : kSpellings) {
    if (spelling.numpy_kind == descr.kind && spelling.bytes == PyArray_ITEMSIZE(array)) {
      return spelling.dtype;
    }
  }
  return std::nullopt;
}

std::optional<braze_dtype> dtype_of(nb::dlpack::dtype dtype) {
  for (const Spelling& spelling : kSpellings) {
    if (static_cast<uint8_t>(spelling.dlpack_code) == dtype.code &&
        spelling.bytes * 8 == dtype.bits && dtype.lanes == 1) {
      return spelling.dtype;
    }
  }
  return std::nullopt;
}

/// A new reference.
PyArray_Descr* descr_of(const braze_tensor& output) {
  if (output.dtype != BRAZE_BFLOAT16) {
    return PyArray_DescrFromType(kSpellings[output.dtype].numpy_type);
  }
  nb::object module = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!module) {
    PyErr_Clear();
    refuse("output '{}' is bfloat16, which NumPy lacks: pip install ml_dtypes", output.name);
  }
  const nb::object scalar_type = module.attr("bfloat16");
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(scalar_type.ptr(), &descr) == NPY_FAIL) throw nb::python_error();
  return descr;
}

void check_rank(const char* role, const char* name, int64_t rank) {
  if (rank <= BRAZE_MAX_RANK) return;
  refuse("{} '{}': expected at most {} axes, got {}", role, name, BRAZE_MAX_RANK, rank);
}

}  // namespace

braze_tensor view_of(const char* role, const char* name, const DLPackTensor& tensor) {
  const std::optional<braze_dtype> dtype = dtype_of(tensor.dtype());
  if (!dtype) {
    refuse(
        "{} '{}': expected booleans, integers or floats of up to 64 bits, got DLPack type {} of {} "
        "bits",
        role, name, tensor.dtype().code, tensor.dtype().bits);
  }
  const auto rank = static_cast<int32_t>(tensor.ndim());
  check_rank(role, name, rank);
  if (tensor.data() == nullptr && tensor.size() > 0)
    refuse("{} '{}' has no memory that holds its elements", role, name);
  braze_tensor view{.name = name,
                    .dtype = *dtype,
                    .rank = rank,
                    .shape = {},
                    .data = const_cast<void*>(tensor.data())};
  std::copy_n(tensor.shape_ptr(), rank, view.shape);
  return view;
}

Tensor copy_of(const braze_tensor& view) {
  Tensor tensor(static_cast<DType>(view.dtype), {view.shape, view.shape + view.rank});
  const auto bytes = tensor.bytes();
  std::copy_n(static_cast<const std::byte*>(view.data), bytes.size(), bytes.begin());
  return tensor;
}

nb::dlpack::dtype dlpack_dtype(braze_dtype dtype) {
  const Spelling& spelling = kSpellings[dtype];
  return {.code = static_cast<uint8_t>(spelling.dlpack_code),
          .bits = static_cast<uint8_t>(spelling.bytes * 8),
          .lanes = 1};
}

Inputs::Inputs(nb::handle mapping) {
  import_numpy();
  const bool is_dict = PyDict_CheckExact(mapping.ptr());
  if (!is_dict && !nb::hasattr(mapping, "keys")) {
    refuse("expected a dict of inputs by name, got {}", class_of(mapping));
  }
  const nb::dict dict = is_dict ? nb::borrow<nb::dict>(mapping) : nb::dict();
  if (!is_dict && PyDict_Update(dict.ptr(), mapping.ptr()) < 0) throw nb::python_error();

  tensors_.reserve(dict.size());
  owners_.reserve(2 * dict.size());
  for (const auto [name, value] : dict) add(name, nb::borrow(value));
}

void Inputs::add(nb::handle name, nb::object value) {
  const char* text = text_of_name("input", name, owners_);
  if (!PyArray_Check(value.ptr())) {
    if (!PyArray_IsScalar(value.ptr(), Generic)) return add_dlpack(text, value);
    value = checked(PyArray_FromScalar(value.ptr(), nullptr));
  }
  const std::optional<braze_dtype> dtype = dtype_of(as_array(value));
  if (!dtype) {
    refuse("input '{}': expected booleans, integers or floats of up to 64 bits, got {}", text,
           nb::str("{}").format(value.attr("dtype")).c_str());
  }
  add_array(text, *dtype, std::move(value));
}

void Inputs::add_dlpack(const char* name, nb::handle value) {
  if (nb::hasattr(value, "__torch_dispatch__")) {
    const nb::object readable = nb::module_::import_("braze._torch_tensors").attr("readable");
    value = owners_.emplace_back(readable(name_from_text(name), value));
  }
  DLPackTensor& tensor = dlpack_owners_.emplace_back();
  const bool is_tensor = nb::try_cast(value, tensor, /*convert=*/false);
  if (is_tensor && tensor.device_type() == nb::device::cuda::value) {
    refuse("input '{}' is on cuda:{}, where only the run of a model compiled for CUDA can read it",
           name, tensor.device_id());
  }
  if (!is_tensor || tensor.device_type() != nb::device::cpu::value) {
    refuse("input '{}': expected a NumPy array or a DLPack tensor in host memory, got {}", name,
           class_of(value));
  }
  const braze_tensor view = view_of("input", name, tensor);

  // View it as a NumPy array, to have NumPy copy it if it is strided. Only the width matters.
  const Spelling& storage = kSpellings[view.dtype == BRAZE_BFLOAT16 ? BRAZE_UINT16 : view.dtype];
  std::array<npy_intp, BRAZE_MAX_RANK> strides = {};
  for (int axis = 0; axis < view.rank; ++axis) strides[axis] = tensor.stride(axis) * storage.bytes;
  add_array(name, view.dtype,
            checked(PyArray_New(&PyArray_Type, view.rank, view.shape, storage.numpy_type,
                                strides.data(), view.data, 0, 0, nullptr)));
}

void Inputs::add_array(const char* name, braze_dtype dtype, nb::object array) {
  const int rank = PyArray_NDIM(as_array(array));
  check_rank("input", name, rank);
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    array = checked(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0,
                                         NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr));
  }
  tensors_.push_back({.name = name,
                      .dtype = dtype,
                      .rank = rank,
                      .shape = {},
                      .data = PyArray_DATA(as_array(array))});
  std::copy_n(PyArray_DIMS(as_array(array)), rank, tensors_.back().shape);
  owners_.push_back(std::move(array));
}

// The array is a view into a slightly larger one. NumPy's allocator is malloc, with a cache of
// small blocks and huge pages for large ones, but it aligns to only 16 bytes.
nb::object allocate_array(braze_tensor& tensor) {
  constexpr size_t kAlignment = 64;
  import_numpy();
  const auto padded = static_cast<npy_intp>(braze_tensor_bytes(&tensor) + kAlignment - 1);
  nb::object block = checked(PyArray_SimpleNew(1, &padded, NPY_UINT8));
  char* start = PyArray_BYTES(as_array(block));
  tensor.data = start + -reinterpret_cast<uintptr_t>(start) % kAlignment;

  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descr_of(tensor), tensor.rank, tensor.shape,
                                   nullptr, tensor.data, NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(as_array(array), block.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace braze::python
