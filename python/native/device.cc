#include "device.h"

#include <fmt/ranges.h>
#include <nanobind/stl/unique_ptr.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "ir/diagnostics.h"
#include "names.h"
#include "signals.h"

namespace braze::python {
namespace {

braze_cuda_queue c_queue(const Queue& queue, bool use_graphs = false) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream only as a number.
  void* stream = reinterpret_cast<void*>(queue.stream);
  return {.device = queue.device, .use_graphs = use_graphs, .stream = stream};
}

/// An output that braze allocated. Its free is queued on `queue`, the last stream to use it.
class DeviceMemory {
 public:
  explicit DeviceMemory(Queue first_user) : queue(std::move(first_user)) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  // The status is ignored: the free fails only if the context is lost or the driver has shut down,
  // and then the memory is already gone.
  ~DeviceMemory() {
    const braze_cuda_queue where = c_queue(queue);
    braze_cuda_free(&where, data_);
  }

  /// Gets the memory for `tensor`. Call it once. It needs no GIL.
  braze_status allocate(const braze_tensor& tensor) {
    tensor_ = tensor;
    const braze_cuda_queue where = c_queue(queue);
    return braze_cuda_allocate(&where, braze_tensor_bytes(&tensor), &data_);
  }

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] const char* dtype() const { return braze_dtype_name(tensor_.dtype); }

  [[nodiscard]] nb::tuple shape() const {
    nb::list sizes;
    for (const int64_t size : std::span(tensor_.shape, tensor_.rank)) sizes.append(size);
    return nb::tuple(sizes);
  }

  /// Returned to Python as a DLPack capsule, which keeps this object alive.
  [[nodiscard]] nb::ndarray<> capsule() const {
    const std::vector<size_t> sizes(tensor_.shape, tensor_.shape + tensor_.rank);
    return {data_,
            sizes.size(),
            sizes.data(),
            nb::find(this),
            nullptr,
            dlpack_dtype(tensor_.dtype),
            nb::device::cuda::value,
            queue.device};
  }

  Queue queue;

 private:
  braze_tensor tensor_ = {};
  void* data_ = nullptr;
};

class Marker {
 public:
  explicit Marker(const Queue& queue) {
    const braze_cuda_queue where = c_queue(queue);
    throw_if_failed(braze_cuda_mark(&where, &marker_));
  }
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;
  ~Marker() { braze_cuda_free_marker(marker_); }

  [[nodiscard]] bool has_passed() const {
    int32_t answer = 0;
    throw_if_failed(braze_cuda_has_passed(marker_, &answer));
    return answer != 0;
  }

 private:
  braze_cuda_marker* marker_ = nullptr;
};

bool is_dense(const DLPackTensor& tensor) {
  if (tensor.size() == 0) return true;
  int64_t dense_stride = 1;
  for (size_t axis = tensor.ndim(); axis-- > 0;) {
    if (tensor.shape(axis) != 1 && tensor.stride(axis) != dense_stride) return false;
    dense_stride *= tensor.shape_ptr()[axis];
  }
  return true;
}

/// Keeps alive the names and tensors that the `braze_tensor` views point into.
struct Owners {
  std::vector<nb::object> names;
  std::vector<DLPackTensor> tensors;
};

/// Makes a view of each of `capsules`, and adds its tensor to `owners`. The type `Capsule` says
/// whether the tensors must be writable.
template <typename Capsule>
std::vector<braze_tensor> views_of(const char* role, const nb::dict& capsules, Owners& owners) {
  std::vector<braze_tensor> views;
  views.reserve(capsules.size());
  for (const auto [key, value] : capsules) {
    const char* name = text_of_name(role, key, owners.names);
    Capsule capsule;
    if (!nb::try_cast(value, capsule, /*convert=*/false)) {
      refuse("{} '{}': expected a {}DLPack tensor in CUDA memory", role, name,
             Capsule::ReadOnly ? "" : "writable ");
    }
    const DLPackTensor& tensor = owners.tensors.emplace_back(capsule);
    if (!is_dense(tensor)) {
      refuse(
          "{} '{}': a tensor in CUDA memory must be dense and row-major, but its shape is {} and "
          "its strides are {}",
          role, name, std::span(tensor.shape_ptr(), tensor.ndim()),
          std::span(tensor.stride_ptr(), tensor.ndim()));
    }
    views.push_back(view_of(role, name, tensor));
  }
  return views;
}

}  // namespace

nb::dict enqueue(const Executable& executable, const Queue& queue, const nb::dict& inputs,
                 const std::optional<nb::dict>& outputs, bool use_graphs, bool waits_for_faults) {
  Owners owners;
  const auto in = views_of<nb::ndarray<nb::ro, nb::device::cuda>>("input", inputs, owners);
  std::vector<braze_tensor> out(executable.outputs().size());
  const braze_executable* handle = executable.handle();
  throw_if_failed(braze_infer_outputs(handle, in.data(), in.size(), out.data(), out.size()));

  std::vector<bool> is_given(out.size());
  if (outputs)
    is_given = use_given(out, views_of<nb::ndarray<nb::device::cuda>>("output", *outputs, owners));
  const braze_cuda_queue where = c_queue(queue, use_graphs);
  std::vector<std::unique_ptr<DeviceMemory>> memory(out.size());
  for (size_t i = 0; i < out.size(); ++i) {
    if (is_given[i]) continue;
    memory[i] = std::make_unique<DeviceMemory>(queue);
    if (!is_unsized(out[i])) throw_if_failed(memory[i]->allocate(out[i]));
    out[i].data = memory[i]->data();
  }
  if (waits_for_faults || std::ranges::any_of(out, is_unsized)) {
    const auto allocate = [&](size_t position, const braze_tensor& output) {
      std::ignore = memory[position]->allocate(output);
      return memory[position]->data();
    };
    throw_if_failed(run_interruptibly(handle, {}, in, out, allocate, &where));
  } else {
    const nb::gil_scoped_release unlocked;
    throw_if_failed(
        braze_cuda_enqueue(handle, &where, in.data(), in.size(), out.data(), out.size()));
  }
  nb::dict allocated;
  for (size_t i = 0; i < out.size(); ++i) {
    if (memory[i]) allocated[name_from_text(out[i].name)] = nb::cast(std::move(memory[i]));
  }
  return allocated;
}

void wait(const Executable& executable, const Queue& queue) {
  const braze_cuda_queue where = c_queue(queue);
  const nb::gil_scoped_release unlocked;
  throw_if_failed(braze_cuda_synchronize(executable.handle(), &where));
}

void bind_device(nb::module_& module) {
  nb::class_<Queue>(module, "Queue")
      .def(nb::init<int32_t, uintptr_t, nb::object>(), nb::arg(), nb::arg(), nb::arg().none())
      .def_ro("device", &Queue::device)
      .def_ro("stream", &Queue::stream);

  nb::class_<Marker>(module, "Marker")
      .def(nb::init<const Queue&>())
      .def("has_passed", &Marker::has_passed);

  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def_rw("queue", &DeviceMemory::queue)
      .def_prop_ro("dtype", &DeviceMemory::dtype)
      .def_prop_ro("shape", &DeviceMemory::shape)
      .def("capsule", &DeviceMemory::capsule);
}

}  // namespace braze::python
