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
#include "ir/dtype.h"
#include "names.h"

namespace braze::python {
namespace {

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

std::optional<braze_dtype> as_c_dtype(std::optional<DType> dtype) {
  return dtype ? std::optional(static_cast<braze_dtype>(*dtype)) : std::nullopt;
}

std::optional<braze_dtype> dtype_of(PyArrayObject* array) {
  const PyArray_Descr& descr = *PyArray_DESCR(array);
  if (PyArray_ISUSERDEF(array)) {
    const nb::str name = nb::type_name(reinterpret_cast<PyObject*>(descr.typeobj));
    const bool is_bfloat16 = std::string_view(name.c_str()).ends_with("bfloat16");
    return is_bfloat16 ? std::optional(BRAZE_BFLOAT16) : std::nullopt;
  }
  // Kind 'V' is opaque bytes, which must not match the table's row for bfloat16.
  if (descr.kind == 'V') return std::nullopt;
  return as_c_dtype(find_dtype([&](const DTypeInfo& row) {
    return row.numpy_kind == descr.kind && row.bytes() == PyArray_ITEMSIZE(array);
  }));
}

std::optional<braze_dtype> dtype_of(nb::dlpack::dtype dtype) {
  const auto* found = std::ranges::find(
      kAllDTypes, dtype, [](DType t) { return dlpack_dtype(static_cast<braze_dtype>(t)); });
  return found == kAllDTypes.end() ? std::nullopt : as_c_dtype(*found);
}

/// NumPy's number for the type that stores `dtype`: for one that it lacks, an unsigned integer.
int numpy_type(braze_dtype dtype) {
  static const auto kNumbers = [] {
    std::array<int, kDTypes.size()> numbers{};
    for (size_t i = 0; i < numbers.size(); ++i) {
      const char kind = kDTypes[i].numpy_kind == 'V' ? 'u' : kDTypes[i].numpy_kind;
      const nb::str code(fmt::format("{}{}", kind, kDTypes[i].bytes()).c_str());
      PyArray_Descr* descr = nullptr;
      if (PyArray_DescrConverter(code.ptr(), &descr) == 0) throw nb::python_error();
      numbers[i] = descr->type_num;
      Py_DECREF(descr);
    }
    return numbers;
  }();
  return kNumbers[dtype];
}

/// NumPy's descriptor for the dtype of `output`, as a new reference.
PyArray_Descr* descr_of(const braze_tensor& output) {
  if (output.dtype != BRAZE_BFLOAT16) {
    return PyArray_DescrFromType(numpy_type(output.dtype));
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

constexpr size_t kAlignment = 64;

/// A NumPy array over the elements of `tensor`, which `owner` keeps alive.
nb::object array_over(const braze_tensor& tensor, nb::object owner) {
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descr_of(tensor), tensor.rank, tensor.shape,
                                   nullptr, tensor.data, NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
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
  using enum nb::dlpack::dtype_code;
  const DTypeInfo& type = kDTypes[dtype];
  const auto code = type.kind == NumberKind::Bool       ? Bool
                    : type.kind == NumberKind::Signed   ? Int
                    : type.kind == NumberKind::Unsigned ? UInt
                    : dtype == BRAZE_BFLOAT16           ? Bfloat
                                                        : Float;
  return {.code = static_cast<uint8_t>(code), .bits = static_cast<uint8_t>(type.bits), .lanes = 1};
}

HostTensors::HostTensors(nb::handle mapping, Role role)
    : role_(role), role_name_(role == Role::Input ? "input" : "output") {
  import_numpy();
  const bool is_dict = PyDict_CheckExact(mapping.ptr());
  if (!is_dict && !nb::hasattr(mapping, "keys")) {
    refuse("expected a dict of {}s by name, got {}", role_name_, class_of(mapping));
  }
  const nb::dict dict = is_dict ? nb::borrow<nb::dict>(mapping) : nb::dict();
  if (!is_dict && PyDict_Update(dict.ptr(), mapping.ptr()) < 0) throw nb::python_error();

  tensors_.reserve(dict.size());
  owners_.reserve(2 * dict.size());
  for (const auto [name, value] : dict) add(name, nb::borrow(value));
}

void HostTensors::add(nb::handle name, nb::object value) {
  const char* text = text_of_name(role_name_, name, owners_);
  if (!PyArray_Check(value.ptr())) {
    if (role_ == Role::Output || !PyArray_IsScalar(value.ptr(), Generic))
      return add_dlpack(text, value);
    value = checked(PyArray_FromScalar(value.ptr(), nullptr));
  }
  const std::optional<braze_dtype> dtype = dtype_of(as_array(value));
  if (!dtype) {
    refuse("{} '{}': expected booleans, integers or floats of up to 64 bits, got {}", role_name_,
           text, nb::str("{}").format(value.attr("dtype")).c_str());
  }
  add_array(text, *dtype, std::move(value));
}

void HostTensors::add_dlpack(const char* name, nb::handle value) {
  if (role_ == Role::Input && nb::hasattr(value, "__torch_dispatch__")) {
    const nb::object readable = nb::module_::import_("braze._torch_tensors").attr("readable");
    value = owners_.emplace_back(readable(name_from_text(name), value));
  }
  DLPackTensor& tensor = dlpack_owners_.emplace_back();
  nb::ndarray<> writable;
  const bool is_tensor = role_ == Role::Input ? nb::try_cast(value, tensor, /*convert=*/false)
                                              : nb::try_cast(value, writable, /*convert=*/false);
  if (is_tensor && role_ == Role::Output) tensor = DLPackTensor(writable);
  if (is_tensor && tensor.device_type() == nb::device::cuda::value) {
    refuse("{} '{}' is on cuda:{}, where only the run of a model compiled for CUDA can read it",
           role_name_, name, tensor.device_id());
  }
  if (!is_tensor || tensor.device_type() != nb::device::cpu::value) {
    refuse("{} '{}': expected a NumPy array or a DLPack tensor in host memory, got {}", role_name_,
           name, class_of(value));
  }
  const braze_tensor view = view_of(role_name_, name, tensor);

  // View it as a NumPy array, to have NumPy copy it if it is strided. Only the width matters.
  std::array<npy_intp, BRAZE_MAX_RANK> strides = {};
  for (int axis = 0; axis < view.rank; ++axis)
    strides[axis] = tensor.stride(axis) * kDTypes[view.dtype].bytes();
  add_array(name, view.dtype,
            checked(PyArray_New(&PyArray_Type, view.rank, view.shape, numpy_type(view.dtype),
                                strides.data(), view.data, 0, NPY_ARRAY_WRITEABLE, nullptr)));
}

void HostTensors::add_array(const char* name, braze_dtype dtype, nb::object array) {
  const int rank = PyArray_NDIM(as_array(array));
  check_rank(role_name_, name, rank);
  if (role_ == Role::Output && !PyArray_ISCARRAY(as_array(array)))
    refuse("output '{}' must be writable, dense, row-major, aligned and in native byte order",
           name);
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
  import_numpy();
  const auto padded = static_cast<npy_intp>(braze_tensor_bytes(&tensor) + kAlignment - 1);
  nb::object block = checked(PyArray_SimpleNew(1, &padded, NPY_UINT8));
  char* start = PyArray_BYTES(as_array(block));
  tensor.data = start + -reinterpret_cast<uintptr_t>(start) % kAlignment;
  return array_over(tensor, std::move(block));
}

bool is_unsized(const braze_tensor& output) {
  return std::count(output.shape, output.shape + output.rank, -1) > 0;
}

std::vector<bool> use_given(std::span<braze_tensor> outputs, std::span<const braze_tensor> given) {
  const auto name_of = [](const braze_tensor& tensor) { return std::string_view(tensor.name); };
  std::vector<bool> is_given(outputs.size());
  std::vector<std::string_view> names(outputs.size());
  std::ranges::transform(outputs, names.begin(), name_of);
  for (const braze_tensor& tensor : given) {
    const auto found =
        outputs.begin() + (std::ranges::find(names, name_of(tensor)) - names.begin());
    if (found == outputs.end()) refuse("unknown output '{}'", tensor.name);
    *found = tensor;
    is_given[found - outputs.begin()] = true;
  }
  return is_given;
}

LateOutput::LateOutput(const braze_tensor& output) noexcept
    : tensor_(output),
      memory_(std::aligned_alloc(kAlignment, (braze_tensor_bytes(&output) | (kAlignment - 1)) + 1),
              std::free) {
  tensor_.data = memory_.get();
}

nb::object LateOutput::into_array() && {
  import_numpy();
  return array_over(tensor_,
                    nb::capsule(memory_.release(), [](void* data) noexcept { std::free(data); }));
}

}  // namespace braze::python
