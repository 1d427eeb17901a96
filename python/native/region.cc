// Calls a compiled piece of a PyTorch graph. It reaches tensors through their Python methods, so
// that nothing links against PyTorch.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <variant>

#include "bindings.h"
#include "braze/executable.h"

#include "driver/cached_compile.h"
#include "ir/index/index.h"
#include "signals.h"

namespace braze::python {
namespace {

namespace nb = nanobind;

/// Where a symbol's value comes from: (name, sign, argument, method, axis). The value is `max(sign
/// * x, 0)`, where x is `argument.method(axis)`, or the argument itself if there is no method.
using SymbolSource = std::tuple<std::string, int, size_t, std::optional<nb::str>, int>;
/// An input: the position of its argument, unless it holds the symbols; its shape in the artifact;
/// and PyTorch's sizes, strides and dtype.
using Input = std::tuple<std::optional<size_t>, Shape, Shape, Shape, nb::object>;
/// An output: PyTorch's sizes, strides and dtype; and the argument whose new value it is, if any.
using Output = std::tuple<Shape, Shape, nb::object, std::optional<size_t>>;
/// One item that a call returns: None; a position among the arguments followed by the outputs; or a
/// size.
using Result = std::variant<std::monostate, size_t, Dim>;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

class Region {
 public:
  /// `allocate(sizes, strides, dtype)` makes an output. An input that is not of one of the
  /// `plain_types`, or differs from what was compiled for, goes through `conform(name, tensor,
  /// sizes, strides, dtype)`, which returns a usable copy or raises. On CUDA, `card` is the device
  /// and `current_stream(card)` gives the stream. A run there is only queued, unless
  /// `should_wait()` is true: then the call waits for the run, and reports any fault.
  Region(const LoadedModel& model, std::vector<SymbolSource> sources, std::vector<Input> inputs,
         std::vector<Output> outputs, std::vector<Result> results, nb::object allocate,
         nb::object conform, nb::tuple plain_types, nb::object device, nb::object fault_type,
         std::optional<int> card, nb::object current_stream, nb::object should_wait)
      : executable_(model.executable),
        sources_(std::move(sources)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        results_(std::move(results)),
        allocate_(std::move(allocate)),
        conform_(std::move(conform)),
        plain_types_(std::move(plain_types)),
        device_(std::move(device)),
        fault_type_(std::move(fault_type)),
        card_(card),
        current_stream_(std::move(current_stream)),
        should_wait_(std::move(should_wait)) {}

  /// Empties `arguments`, so that a tensor with no other reference is freed when the call ends.
  nb::list call(nb::list arguments) {
    std::vector<nb::object> values;
    values.reserve(arguments.size() + outputs_.size());
    for (const nb::handle argument : arguments) values.push_back(nb::borrow(argument));
    arguments.clear();

    const std::shared_ptr<const ResolvedShapes> resolved = shapes_for(values);
    std::vector<braze_tensor> tensors = resolved->tensors;
    std::vector<nb::object> copies;
    std::vector<void*> addresses(values.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto argument = std::get<0>(inputs_[i]);
      if (!argument) continue;
      const auto& [sizes, strides] = resolved->layouts[i];
      const nb::handle dtype = std::get<4>(inputs_[i]);
      const nb::handle tensor = values.at(*argument);
      if (is_as_compiled(tensor, sizes, strides, dtype))
        tensors[i].data = addresses[*argument] = address_of(tensor);
      // Only an empty tensor may have no address.
      if (tensors[i].data != nullptr) continue;
      tensors[i].data =
          address_of(copies.emplace_back(conform_(tensors[i].name, tensor, sizes, strides, dtype)));
    }
    // An update is written straight to its argument, or else to a new tensor that is then copied.
    std::vector<std::pair<nb::object, nb::object>> write_backs;
    const auto place_outputs = [&] {
      values.resize(addresses.size());
      write_backs.clear();
      for (size_t i = inputs_.size(); i < tensors.size(); ++i) {
        const auto& [sizes, strides] = resolved->layouts[i];
        const auto& [shape, steps, dtype, updated] = outputs_[i - inputs_.size()];
        tensors[i].data = updated ? addresses[*updated] : nullptr;
        nb::object output = updated ? values[*updated] : nb::none();
        if (tensors[i].data == nullptr) {
          nb::object made = allocate_(sizes, strides, dtype);
          tensors[i].data = address_of(made);
          if (updated) write_backs.emplace_back(output, made);
          if (!updated) output = std::move(made);
        }
        values.push_back(std::move(output));
      }
    };
    place_outputs();
    braze_status status = run(tensors);
    // The runtime refuses, before it starts, an update that overlaps other arguments awkwardly.
    if (status == BRAZE_BAD_ARGUMENT) {
      std::ranges::fill(addresses, nullptr);
      place_outputs();
      status = run(tensors);
    }
    if (status == BRAZE_FAULT) {
      PyErr_SetString(fault_type_.ptr(), braze_last_error());
      throw nb::python_error();
    }
    throw_if_failed(status);
    for (const auto& [argument, value] : write_backs) argument.attr("data").attr("copy_")(value);

    nb::list results;
    for (size_t i = 0; i < results_.size(); ++i) {
      const size_t* position = std::get_if<size_t>(&results_[i]);
      results.append(position ? values.at(*position) : resolved->numbers[i]);
    }
    return results;
  }

 private:
  /// The shapes, strides and returned sizes for one set of the symbols' values.
  struct ResolvedShapes {
    std::vector<int64_t> symbols;
    /// Inputs, then outputs.
    std::vector<braze_tensor> tensors;
    std::vector<std::pair<nb::tuple, nb::tuple>> layouts;
    /// For each result, its value if it is a size, and otherwise None.
    std::vector<nb::object> numbers;
  };

  /// Whether `tensor` can be used as it is. Dynamo guards a graph's inputs, but nothing guards the
  /// tensors that come from an eager operator or from autograd.
  [[nodiscard]] bool is_as_compiled(nb::handle tensor, nb::handle sizes, nb::handle strides,
                                    nb::handle dtype) const {
    const auto is_its_type = [&](nb::handle type) { return tensor.type().is(type); };
    return std::any_of(plain_types_.begin(), plain_types_.end(), is_its_type) &&
           nb::getattr(tensor, dtype_).is(dtype) && nb::getattr(tensor, shape_).equal(sizes) &&
           nb::getattr(tensor, device_name_).equal(device_) &&
           tensor.attr(stride_)().equal(strides) && tensor.attr(is_neg_)().is(Py_False);
  }

  void* address_of(nb::handle tensor) const {
    void* address = PyLong_AsVoidPtr(tensor.attr(data_ptr_)().ptr());
    if (address == nullptr && PyErr_Occurred()) throw nb::python_error();
    return address;
  }

  std::shared_ptr<const ResolvedShapes> shapes_for(const std::vector<nb::object>& arguments) {
    std::vector<int64_t> symbols;
    symbols.reserve(sources_.size());
    for (const auto& [name, sign, argument, method, axis] : sources_) {
      const nb::object& holder = arguments.at(argument);
      symbols.push_back(std::max<int64_t>(
          sign * nb::cast<int64_t>(method ? holder.attr(*method)(axis) : holder), 0));
    }
    if (!last_ || last_->symbols != symbols)
      last_ = std::make_shared<const ResolvedShapes>(resolve(std::move(symbols)));
    return last_;
  }

  [[nodiscard]] ResolvedShapes resolve(std::vector<int64_t> symbols) const {
    const auto value_of = [&](const Dim& size) {
      return evaluate(size, [&](const Atom& symbol) {
        return symbols.at(
            std::ranges::find(sources_, symbol.name,
                              [](const SymbolSource& s) -> auto& { return std::get<0>(s); }) -
            sources_.begin());
      });
    };
    const auto tuple_of = [&](const Shape& sizes) {
      nb::list list;
      for (const Dim& size : sizes) list.append(value_of(size));
      return nb::tuple(list);
    };
    ResolvedShapes resolved{.symbols = symbols, .tensors = {}, .layouts = {}, .numbers = {}};
    for (const auto& [argument, shape, sizes, strides, dtype] : inputs_) {
      const braze_tensor_spec& spec = executable_.inputs()[resolved.tensors.size()];
      resolved.tensors.push_back({.name = spec.name,
                                  .dtype = spec.dtype,
                                  .rank = spec.rank,
                                  .shape = {},
                                  .data = argument ? nullptr : resolved.symbols.data()});
      std::ranges::transform(shape, resolved.tensors.back().shape, value_of);
      resolved.layouts.emplace_back(tuple_of(sizes), tuple_of(strides));
    }
    resolved.tensors.resize(inputs_.size() + outputs_.size());
    throw_if_failed(braze_infer_outputs(executable_.handle(), resolved.tensors.data(),
                                        inputs_.size(), resolved.tensors.data() + inputs_.size(),
                                        outputs_.size()));
    for (const auto& [sizes, strides, dtype, updated] : outputs_)
      resolved.layouts.emplace_back(tuple_of(sizes), tuple_of(strides));
    for (const Result& result : results_) {
      const Dim* size = std::get_if<Dim>(&result);
      resolved.numbers.push_back(size ? nb::cast(value_of(*size)) : nb::none());
    }
    return resolved;
  }

  [[nodiscard]] braze_status run(const std::vector<braze_tensor>& tensors) const {
    const braze_tensor* outputs = tensors.data() + inputs_.size();
    braze_cuda_queue queue = {};
    if (card_)
      queue = {.device = *card_,
               .use_graphs = 0,
               .stream = PyLong_AsVoidPtr(current_stream_(*card_).ptr())};
    const bool waits = !should_wait_.is_none() && nb::cast<bool>(should_wait_());
    braze_status status = BRAZE_OK;
    if (card_) {
      const nb::gil_scoped_release unlocked;
      status = braze_cuda_enqueue(executable_.handle(), &queue, tensors.data(), inputs_.size(),
                                  outputs, outputs_.size());
      if (waits && status == BRAZE_OK)
        status = braze_cuda_synchronize(executable_.handle(), &queue);
    } else {
      // PyTorch's threads spin after each of its operations, so ours would fight them for cores.
      status = run_interruptibly(executable_.handle(), {.flags = BRAZE_RUN_ON_OPENMP},
                                 {tensors.data(), inputs_.size()}, {outputs, outputs_.size()});
    }
    return status;
  }

  Executable executable_;
  std::vector<SymbolSource> sources_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Result> results_;
  nb::object allocate_;
  nb::object conform_;
  nb::tuple plain_types_;
  nb::object device_;
  nb::object fault_type_;
  std::optional<int> card_;
  nb::object current_stream_;
  nb::object should_wait_;
  nb::object data_ptr_ = interned("data_ptr");
  nb::object device_name_ = interned("device");
  nb::object dtype_ = interned("dtype");
  nb::object is_neg_ = interned("is_neg");
  nb::object shape_ = interned("shape");
  nb::object stride_ = interned("stride");
  std::shared_ptr<const ResolvedShapes> last_;
};

}  // namespace

void bind_region(nb::module_& module) {
  nb::class_<Region>(module, "Region", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def(nb::init<const LoadedModel&, std::vector<SymbolSource>, std::vector<Input>,
                    std::vector<Output>, std::vector<Result>, nb::object, nb::object, nb::tuple,
                    nb::object, nb::object, std::optional<int>, nb::object, nb::object>(),
           nb::arg("model"), nb::arg("sources"), nb::arg("inputs"), nb::arg("outputs"),
           nb::arg("results"), nb::arg("allocate"), nb::arg("conform"), nb::arg("plain_types"),
           nb::arg("device"), nb::arg("fault_type"), nb::arg("card").none(),
           nb::arg("current_stream").none(), nb::arg("should_wait").none())
      .def("__call__", &Region::call);
}

}  // namespace braze::python
