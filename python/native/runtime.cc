#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "braze/executable.h"
#include "device.h"
#include "driver/cached_compile.h"
#include "driver/files.h"
#include "ir/diagnostics.h"
#include "names.h"
#include "signals.h"

namespace braze::python {
namespace {

Executable load_file(const std::filesystem::path& file, bool is_mapped) {
  const nb::gil_scoped_release unlocked;
  return is_mapped ? Executable::load_mapped(file) : Executable::load(file);
}

/// A loaded artifact, with the Python objects that every run needs made in advance.
class Runner {
 public:
  Runner(const std::filesystem::path& file, bool is_mapped) : Runner(load_file(file, is_mapped)) {}
  explicit Runner(const LoadedModel& model) : Runner(model.executable) {}
  explicit Runner(const nb::bytes& bytes)
      : Runner(Executable::load({static_cast<const std::byte*>(bytes.data()), bytes.size()})) {}

  [[nodiscard]] const Executable& executable() const { return executable_; }

  [[nodiscard]] const std::vector<nb::str>& output_names() const { return output_names_; }
  [[nodiscard]] bool is_cuda() const { return is_cuda_; }

  /// `given` is None, or has arrays for some of the outputs.
  [[nodiscard]] nb::dict run_on_host_arrays(nb::handle mapping, nb::handle given,
                                            const RunSettings& settings = {}) const {
    const HostTensors inputs(mapping);
    std::vector<braze_tensor> out = infer_outputs(inputs.tensors());
    std::optional<HostTensors> own;
    std::vector<bool> is_given;
    if (!given.is_none())
      is_given = use_given(out, own.emplace(given, HostTensors::Role::Output).tensors());
    nb::dict results;
    for (size_t i = 0; i < out.size(); ++i) {
      const nb::str& name = output_names_[i];
      results[name] = own && is_given[i]   ? nb::object(given[name])
                      : is_unsized(out[i]) ? nb::none()
                                           : allocate_array(out[i]);
    }
    for (auto& [i, output] : run_allocating(inputs.tensors(), out, settings))
      results[output_names_[i]] = std::move(output).into_array();
    return results;
  }

  /// Whether a run would accept these arrays' names, types and shapes.
  [[nodiscard]] bool takes(nb::handle mapping) const {
    const HostTensors inputs(mapping);
    const auto in = inputs.tensors();
    std::vector<braze_tensor> out(output_names_.size());
    return braze_infer_outputs(executable_.handle(), in.data(), in.size(), out.data(),
                               out.size()) == BRAZE_OK;
  }

  /// Runs on a framework's own tensors, which have a `shape` and a `data_ptr()`. They must be
  /// dense, in the order of the inputs, and of the inputs' dtypes. `allocate(position, shape)`
  /// makes an output.
  [[nodiscard]] nb::list run_on_addresses(const nb::list& tensors, nb::handle allocate) const {
    const auto address_of = [](nb::handle tensor) {
      return std::bit_cast<void*>(nb::cast<uintptr_t>(tensor.attr("data_ptr")()));
    };
    std::vector<braze_tensor> in;
    for (const braze_tensor_spec& spec : executable_.inputs()) {
      const nb::object tensor = tensors[in.size()];
      braze_tensor& view = in.emplace_back(spec.name, spec.dtype);
      for (const nb::handle size : tensor.attr("shape")) {
        if (view.rank == BRAZE_MAX_RANK) refuse("input '{}' has too many axes", spec.name);
        view.shape[view.rank++] = nb::cast<int64_t>(size);
      }
      view.data = address_of(tensor);
    }
    std::vector<braze_tensor> out = infer_outputs(in);
    const auto tensor_for = [&](size_t i, const braze_tensor& output) {
      return allocate(i, std::vector(output.shape, output.shape + output.rank));
    };
    nb::list results;
    for (size_t i = 0; i < out.size(); ++i) {
      results.append(is_unsized(out[i]) ? nb::none() : tensor_for(i, out[i]));
      if (!is_unsized(out[i])) out[i].data = address_of(results[i]);
    }
    for (const auto& [i, output] : run_allocating(in, out)) {
      results[i] = tensor_for(i, output.tensor());
      std::copy_n(static_cast<const std::byte*>(output.tensor().data),
                  braze_tensor_bytes(&output.tensor()),
                  static_cast<std::byte*>(address_of(results[i])));
    }
    return results;
  }

 private:
  [[nodiscard]] std::vector<braze_tensor> infer_outputs(std::span<const braze_tensor> in) const {
    std::vector<braze_tensor> out(output_names_.size());
    throw_if_failed(
        braze_infer_outputs(executable_.handle(), in.data(), in.size(), out.data(), out.size()));
    return out;
  }

  /// Runs, and returns the outputs that were unsized, with their positions.
  [[nodiscard]] std::vector<std::pair<size_t, LateOutput>> run_allocating(
      std::span<const braze_tensor> in, std::span<const braze_tensor> out,
      const RunSettings& settings = {}) const {
    std::vector<std::pair<size_t, LateOutput>> late;
    late.reserve(std::ranges::count_if(out, is_unsized));
    const auto allocate = [&late](size_t position, const braze_tensor& output) {
      return late.emplace_back(position, output).second.tensor().data;
    };
    throw_if_failed(run_interruptibly(executable_.handle(), settings, in, out, allocate));
    return late;
  }

  explicit Runner(Executable executable)
      : executable_(std::move(executable)), is_cuda_(executable_.target().starts_with("cuda")) {
    for (const braze_tensor_spec& spec : executable_.outputs())
      output_names_.push_back(name_from_text(spec.name));
  }

  Executable executable_;
  bool is_cuda_;
  std::vector<nb::str> output_names_;
};

/// A run on the CPU can take as little as a few hundred nanoseconds, so it executes
/// no Python code. Any other run goes to `_run_anywhere`, which `braze.Executable` defines.
nb::object run(nb::pointer_and_handle<Runner> self, nb::handle inputs, nb::handle out,
               nb::handle stream, bool graph, bool wait_for_faults) {
  if (self.p->is_cuda() || !stream.is_none() || graph) {
    return self.h.attr("_run_anywhere")(inputs, out, stream, graph, wait_for_faults);
  }
  return self.p->run_on_host_arrays(inputs, out);
}

constexpr const char* kRunDoc =
    R"(Runs the model on tensors by name, and returns its outputs by name, in graph order.

An output goes into its tensor in `out`, if it has one there. That may be one of the inputs: if the
output is that input with some elements replaced, the run then writes only those.

Host arrays give new NumPy arrays for the other outputs. Tensors in CUDA memory give a `DeviceArray`
for each, and the run is only queued on `stream`. With `graph`, a run that repeats
an earlier one's shapes and addresses is replayed as a CUDA graph. A model that could meet a bad
index or divisor waits for the stream and reports it. Without `wait_for_faults`, it leaves that to
`synchronize`.)";

nb::list describe(std::span<const braze_tensor_spec> specs) {
  nb::list result;
  for (const braze_tensor_spec& spec : specs) {
    nb::list shape;
    for (int axis = 0; axis < spec.rank; ++axis) {
      shape.append(spec.shape[axis] >= 0 ? nb::cast(spec.shape[axis])
                                         : nb::object(name_from_text(spec.dims[axis])));
    }
    result.append(
        nb::make_tuple(name_from_text(spec.name), braze_dtype_name(spec.dtype), nb::tuple(shape)));
  }
  return result;
}

void save(const Runner& runner, const std::filesystem::path& file) {
  const Interruptible scope;
  write_file_atomically(file, runner.executable().bytes());
}

nb::bytes copy_artifact(const Runner& runner) {
  const auto bytes = runner.executable().bytes();
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const LoadedModel&>())
      .def(nb::init<const nb::bytes&>())
      .def(nb::init<const std::filesystem::path&, bool>(), nb::arg(), nb::arg("mmap") = false)
      .def("run", run, nb::arg("inputs"), nb::kw_only(), nb::arg("out") = nb::none(),
           nb::arg("stream") = nb::none(), nb::arg("graph") = false,
           nb::arg("wait_for_faults") = true, kRunDoc)
      .def("save", save, nb::arg("path"),
           "Writes the file in one step: after a failure, whatever was at `path` is still whole.")
      .def_prop_ro("target", [](const Runner& self) { return self.executable().target(); })
      .def_prop_ro("_is_cuda", &Runner::is_cuda)
      .def(
          "_run_on_host_arrays",
          [](const Runner& self, nb::handle inputs, nb::handle out, int threads, nb::handle check) {
            return self.run_on_host_arrays(
                inputs, out, {.threads = threads, .check = check.is_none() ? nb::handle() : check});
          },
          nb::arg(), nb::arg().none(), nb::arg("threads") = 0, nb::arg("check") = nb::none())
      .def("_takes", &Runner::takes)
      .def("_run_on_addresses", &Runner::run_on_addresses)
      .def(
          "_enqueue",
          [](const Runner& self, const Queue& queue, const nb::dict& inputs,
             const std::optional<nb::dict>& outputs, bool use_graphs, bool waits) {
            return enqueue(self.executable(), queue, inputs, outputs, use_graphs, waits);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("_wait", [](const Runner& self, const Queue& queue) { wait(self.executable(), queue); })
      .def("_output_names", &Runner::output_names)
      .def("_inputs", [](const Runner& self) { return describe(self.executable().inputs()); })
      .def("_outputs", [](const Runner& self) { return describe(self.executable().outputs()); })
      .def("_artifact", copy_artifact);

  module.def("get_num_threads", braze_get_num_threads, "The most threads that one run uses.");
  module.def("set_num_threads", braze_set_num_threads, nb::arg("count"),
             "Limits the threads of every later run. 0 restores the default.");
}

}  // namespace braze::python
