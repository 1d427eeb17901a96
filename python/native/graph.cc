// The graph builder, for braze.Value and the importers that are written in Python. The generated
// `bind_operators` makes the operator library's functions methods of Value.

#include <fmt/ranges.h>
#include <nanobind/operators.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <map>
#include <ranges>
#include <tuple>

#include "arrays.h"
#include "bindings.h"
#include "braze/grad.h"
#include "braze/ops.h"
#include "frontend/passes/passes.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/symbols.h"
#include "names.h"
#include "operators.h"

namespace braze::python {
namespace {

/// Whether the result of some scatter may depend on the order of its updates.
bool has_racing_updates(const Builder& builder) {
  return std::ranges::any_of(builder.graph().nodes, [](const Node& node) {
    const bool rounds =
        is_float(node.dtype) && (node.combiner == Op::Add || node.combiner == Op::Mul);
    return node.op == Op::Scatter && (rounds || node.combiner == kReplace);
  });
}

namespace nb = nanobind;

void bind_dtype(nb::module_& module) {
  nb::enum_<DType> dtype(module, "DType");
  for (const DType t : kAllDTypes) dtype.value(info(t).name, t);
  dtype.def_prop_ro("is_float", is_float).def_prop_ro("arithmetic", arithmetic_type);
}

void bind_dim(nb::module_& module) {
  nb::class_<Dim> dim(module, "Dim");
  dim.def(nb::init_implicit<int64_t>())
      .def_static("named", [](const std::string& name, int64_t min,
                              int64_t max) { return Dim::named(name, {min, max}); })
      .def_prop_ro("constant", &Dim::constant)
      .def("__neg__", [](const Dim& a) { return -a; })
      .def(
          "__eq__", [](const Dim& a, const Dim& b) { return a == b; }, nb::is_operator())
      .def("__repr__", [](const Dim& a) { return to_string(a); })
      .def("min", [](const Dim& a, const Dim& b) { return min(a, b); })
      .def("max", [](const Dim& a, const Dim& b) { return max(a, b); })
      .def("is_surely_at_most", prove_at_most);
  using Binary = Dim (*)(const Dim&, const Dim&);
  for (const auto& [name, op] :
       std::initializer_list<std::pair<std::string, Binary>>{{"add", (operator+)},
                                                             {"sub", (operator-)},
                                                             {"mul", (operator*)},
                                                             {"floordiv", (operator/)},
                                                             {"mod", (operator%)}}) {
    dim.def(("__" + name + "__").c_str(), op, nb::is_operator());
    dim.def(("__r" + name + "__").c_str(), [op](const Dim& b, const Dim& a) { return op(a, b); },
            nb::is_operator());
  }
}

/// Python's own operators, such as `+`.
void bind_syntax(nb::class_<Value>& value) {
  value.def("__neg__", [](const Value& x) { return -x; })
      .def("__invert__", [](const Value& x) { return ~x; })
      .def("__matmul__", matmul);
  using Binary = Value (*)(const Operand&, const Operand&);
  using Table = std::initializer_list<std::pair<std::string, Binary>>;
  for (const auto& [name, op] : Table{{"add", (operator+)},
                                      {"sub", (operator-)},
                                      {"mul", (operator*)},
                                      {"truediv", (operator/)},
                                      {"mod", (operator%)},
                                      {"pow", pow},
                                      {"and", (operator&)},
                                      {"or", (operator|)},
                                      {"xor", (operator^)},
                                      {"lshift", (operator<<)},
                                      {"rshift", (operator>>)}}) {
    value.def(("__" + name + "__").c_str(),
              [op](const Value& a, nb::handle b) { return op(a, operand_of(b)); });
    value.def(("__r" + name + "__").c_str(),
              [op](const Value& b, nb::handle a) { return op(operand_of(a), b); });
  }
  for (const auto& [name, op] : Table{{"__lt__", less},
                                      {"__le__", less_equal},
                                      {"__gt__", greater},
                                      {"__ge__", greater_equal}}) {
    value.def(name.c_str(), [op](const Value& a, nb::handle b) { return op(a, operand_of(b)); });
  }
}

Value constant_of(Builder& builder, nb::handle array) {
  const nb::dict named;
  named["constant"] = array;
  return builder.constant(copy_of(HostTensors(named).tensors().front()));
}

/// Confines `size` to `range`. Returns false if that contradicts what the model assumes.
bool confine(SizeFacts& facts, const Index& size, const DimRange& range) {
  if (range.min == range.max) return facts.assume_equal(size, range.min);
  if (!facts.assume_at_most(range.min, size)) return false;
  // Stated as `min(size, max) == size`, the limit becomes part of the symbol's own range.
  return range.max == DimRange().max ||
         facts.assume_equal(min(facts.resolve(size), range.max), size);
}

/// A copy of the model as it stands, with its named dimensions confined to `bounds`.
Model snapshot(const Builder& original, const nb::dict& bounds) {
  if (original.graph().outputs.empty()) refuse("the graph has no outputs");
  Model model;
  Builder& builder = Builder::of(model);
  builder = original;
  builder.set_origin("");
  std::map<std::string, Index> symbols;
  for (const Index& symbol : symbols_of(builder.graph()))
    symbols[given_name(*as_atom(symbol))] = symbol;
  for (const auto [key, ends] : bounds) {
    const std::string name = text_of(nb::cast<nb::bytes>(key));
    const auto range = std::make_from_tuple<DimRange>(nb::cast<std::tuple<int64_t, int64_t>>(ends));
    if (symbols.empty()) refuse("there is no dimension '{}': every input size is fixed", name);
    if (!symbols.contains(name)) {
      refuse("there is no dimension '{}': the graph has '{}'", name,
             fmt::join(std::views::keys(symbols), "', '"));
    }
    if (!confine(builder.facts(), symbols[name], range)) {
      refuse("dimension '{}' is {} in this graph, which is not within {}:{}", name,
             builder.facts().resolve(symbols[name]), range.min, range.max);
    }
  }
  return model;
}

void bind_builder(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def_static(
          "of", [](const Model& model) { return &Builder::of(model); }, nb::rv_policy::reference,
          nb::keep_alive<0, 1>())
      .def("input", &Builder::input)
      .def("input_of_sizes", &Builder::input_of_sizes)
      .def("output", &Builder::output)
      .def("update", &Builder::update)
      .def("constant", constant_of)
      .def("real", &Builder::real_scalar)
      .def("integer", &Builder::integer_scalar)
      .def("size", [](Builder& builder, const Dim& size) { return builder.sizes({size}, {}); })
      .def("iota", &Builder::iota)
      .def("set_origin", &Builder::set_origin)
      .def("has_racing_updates", has_racing_updates)
      .def("snapshot", snapshot);
  using Values = std::vector<Value>;
  module.def("cond", cond);
  module.def("while_loop", while_loop);
  module.def("grad", nb::overload_cast<const Value&, const Values&>(grad));
  module.def("grad", nb::overload_cast<const Values&, const Values&, const Values&>(grad));
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_dtype(module);
  bind_dim(module);
  nb::class_<Value> value(module, "Value");
  value.def_prop_ro("dtype", &Value::dtype)
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("rank", &Value::rank);
  value.def("alias", alias);
  bind_syntax(value);
  bind_operators(module, value);
  bind_builder(module);
}

}  // namespace braze::python
