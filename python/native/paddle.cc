// The Paddle importer's parts, from which `braze.paddle` builds the regions of a traced program.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "frontend/autodiff/gradients.h"
#include "frontend/autodiff/two_passes.h"
#include "frontend/builder/contents.h"
#include "frontend/importers/paddle/scope.h"
#include "frontend/passes/rewrite.h"
#include "names.h"

namespace braze::python {
namespace {

namespace nb = nanobind;
using paddle::Operation;
using paddle::Result;
using paddle::Scope;

void bind_program(nb::module_& module) {
  nb::class_<Result>(module, "PaddleResult")
      .def_ro("id", &Result::id)
      .def_ro("stops_gradient", &Result::stops_gradient)
      .def_prop_ro("is_tensor",
                   [](const Result& self) { return self.type.kind == paddle::Type::Kind::Tensor; })
      .def_prop_ro("dtype", [](const Result& self) { return self.type.dtype; })
      .def_prop_ro("shape", [](const Result& self) { return self.type.shape; });

  nb::class_<Operation>(module, "PaddleOperation")
      .def_ro("name", &Operation::name)
      .def_ro("operands", &Operation::operands)
      .def_prop_ro("results", [](const Operation& self) { return self.results; })
      .def_prop_ro("reads", paddle::values_read_by)
      .def_prop_ro("overwrites", Scope::overwrites)
      .def_prop_ro("blocks", [](const Operation& self) { return self.blocks; })
      .def_prop_ro("is_supported",
                   [](const Operation& self) { return Scope::is_supported(self.name); })
      .def("__str__", [](const Operation& self) { return name_from_text(describe(self)); });

  module.def("paddle_operations", [](const nb::bytes& text) {
    return paddle::parse_program({text.c_str(), text.size()}).operations;
  });
}

/// `model` with these scalar bool inputs made constant, and the selects on them resolved.
Model with_flags(const Model& model, const std::map<std::string, bool>& flags) {
  Graph graph = Builder::of(model).graph();
  for (const Port& input : graph.inputs) {
    if (!flags.contains(input.name)) continue;
    Tensor truth(DType::Bool, {});
    truth.set_integer(0, flags.at(input.name) ? 1 : 0);
    graph.nodes[input.node] = {
        .op = Op::Constant, .dtype = DType::Bool, .shape = {}, .tensor = truth};
  }
  std::erase_if(graph.inputs, [&](const Port& input) { return flags.contains(input.name); });
  return Builder::model_of(rewrite(graph, [](Graph& result, Node node, NodeId) {
    const auto choice =
        node.op == Op::Select ? uniform_value(result, node.operands[0]) : std::nullopt;
    if (choice) return node.operands[*choice != 0 ? 1 : 2];
    return append(result, fold_small(result, std::move(node)));
  }));
}

std::vector<std::string> input_names(const Model& model) {
  std::vector<std::string> names;
  for (const Port& input : Builder::of(model).graph().inputs) names.push_back(input.name);
  return names;
}

void bind_scope(nb::module_& module) {
  nb::class_<Scope>(module, "PaddleScope")
      .def(nb::init<Builder&>(), nb::keep_alive<1, 2>())
      .def("assume_ordinary_sizes", &Scope::assume_ordinary_sizes)
      .def("define", nb::overload_cast<paddle::ValueId, const Value&>(&Scope::define))
      .def("build", &Scope::build)
      .def("tensor", &Scope::tensor)
      .def("updated", [](const Scope& self) {
        std::vector<paddle::ValueId> ids;
        for (const Scope::Update& update : self.updates()) ids.push_back(update.target);
        return ids;
      });
}

}  // namespace

void bind_paddle(nb::module_& module) {
  bind_program(module);
  bind_scope(module);
  module.def("gradients_if_any", gradients_if_any);
  module.def("with_flags", with_flags);
  module.def("input_names", input_names);
  module.def("split_passes", [](const Model& joint, size_t seeds, size_t gradients) {
    const TwoPasses passes = split_passes(joint, seeds, gradients);
    return std::pair(passes.forward, passes.backward);
  });
}

}  // namespace braze::python
