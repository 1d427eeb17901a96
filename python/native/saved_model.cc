// Models as they are stored: importing them, compiling them, and what an ONNX one declares.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <atomic>
#include <future>

#include "bindings.h"
#include "driver/cached_compile.h"
#include "frontend/importers/onnx/tensor_reader.h"
#include "frontend/importers/within.h"
#include "names.h"
#include "signals.h"

namespace braze::python {
namespace {

namespace nb = nanobind;

nb::str text(std::string_view name) { return name_from_text(std::string(name)); }

/// (name, element type, shape). The type is None for what is no tensor. So is a shape that is not
/// declared, and an axis with neither a size nor a name.
nb::list describe(const std::vector<onnx::ValueInfoProto>& ports) {
  nb::list result;
  for (const auto& [name, is_tensor, element_type, shape] : ports) {
    nb::list axes;
    for (const auto& [size, param] : shape.value_or(std::vector<onnx::DimensionProto>()))
      axes.append(size >= 0       ? nb::cast(size)
                  : param.empty() ? nb::none()
                                  : nb::object(text(param)));
    result.append(nb::make_tuple(
        text(name), is_tensor ? nb::object(text(onnx::type_name(element_type))) : nb::none(),
        shape ? nb::object(nb::tuple(axes)) : nb::none()));
  }
  return result;
}

nb::dict declarations_of(const SavedModel& saved) {
  const auto parse = [&] { return onnx::parse_model(saved.contents()); };
  const onnx::ModelProto model =
      saved.file().empty() ? parse() : within(saved.file().native(), parse);
  nb::list initializers;
  for (const onnx::TensorProto& tensor : model.graph.initializers)
    initializers.append(text(tensor.name));
  nb::dict properties;
  for (const auto& [key, value] : model.metadata_props) properties[text(key)] = text(value);
  nb::dict all;
  all["inputs"] = describe(model.graph.inputs);
  all["outputs"] = describe(model.graph.outputs);
  all["initializers"] = initializers;
  all["ir_version"] = model.ir_version;
  all["metadata"] = nb::make_tuple(
      text(model.producer_name), text(model.graph.name), text(model.domain), text(model.doc_string),
      text(model.graph.doc_string), model.model_version.value_or(INT64_MAX), properties);
  return all;
}

/// A thread has a heap of its own. In the caller's, a large compile would leave gaps, and the
/// program's later arrays of zeros would be written into those, and so take memory at once.
LoadedModel on_own_thread(const std::function<LoadedModel()>& compile) {
  struct Abandoned {};
  std::atomic<bool> is_abandoned = false;
  std::future<LoadedModel> result = std::async(std::launch::async | std::launch::deferred, [&] {
    const InterruptionScope scope([&] {
      if (is_abandoned) throw Abandoned();
    });
    return compile();
  });
  try {
    while (result.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
      poll_interruption();
  } catch (...) {
    is_abandoned = true;
    throw;
  }
  return result.get();
}

}  // namespace

void bind_saved_model(nb::module_& module) {
  nb::class_<SavedModel>(module, "SavedModel")
      .def_static(
          "from_file",
          [](const std::filesystem::path& file, bool is_onnx) {
            return SavedModel(file, is_onnx ? std::optional(Format::Onnx) : std::nullopt);
          },
          nb::call_guard<Interruptible>())
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes) {
            return SavedModel(std::span(static_cast<const std::byte*>(bytes.data()), bytes.size()));
          },
          nb::keep_alive<0, 1>())
      .def("declarations", declarations_of)
      // After either of these two, the saved model is of no use.
      .def(
          "read",
          [](SavedModel& self, const ImportOptions& import) {
            return std::move(self).import(import);
          },
          nb::call_guard<Interruptible>())
      .def(
          "compile",
          [](SavedModel& self, const ImportOptions& import, const CompileOptions& options) {
            return on_own_thread(
                [&] { return compile_and_load(std::move(self), import, options); });
          },
          nb::call_guard<Interruptible>());
}

}  // namespace braze::python
