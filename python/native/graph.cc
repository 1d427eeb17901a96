// The graph builder, under braze.Value and the importers that are written in Python. Operations are
// methods of Value.

#include <fmt/ranges.h>
#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <ranges>
#include <tuple>

#include "arrays.h"
#include "bindings.h"
#include "braze/grad.h"
#include "braze/runtime.h"
#include "frontend/composites.h"
#include "frontend/composites_windows.h"
#include "frontend/floor_division.h"
#include "frontend/inverse_functions.h"
#include "frontend/passes/passes.h"
#include "frontend/rearranging.h"
#include "ir/diagnostics.h"
#include "ir/text/graph_text.h"
#include "names.h"

namespace braze::python {
namespace {

namespace nb = nanobind;

/// A number takes the dtype of the value beside it.
Operand operand_of(nb::handle x) {
  if (nb::isinstance<Value>(x)) return nb::cast<Value>(x);
  if (nb::isinstance<nb::float_>(x)) return nb::cast<double>(x);
  return nb::cast<int64_t>(nb::int_(x));
}

std::vector<Subscript> subscripts_of(const nb::list& items) {
  std::vector<Subscript> subscripts;
  for (const nb::handle item : items) {
    subscripts.push_back(nb::isinstance<Value>(item) ? Subscript(nb::cast<Value>(item))
                                                     : nb::cast<int>(item));
  }
  return subscripts;
}

/// `a * b + c` as one operator, so that a target with an FMA rounds it once.
Value multiply_add(const Value& a, const Value& b, const Value& c) {
  const Builder::OneOperator scope(Builder::of(a));
  // A product that is broadcast would be rounded first.
  const Value full = broadcast_to(a, broadcast_shapes(Builder::of(a), a.shape(), c.shape()));
  return full * b + c;
}

void bind_types(nb::module_& module) {
  nb::enum_<DType> dtype(module, "DType");
  for (int i = BRAZE_BOOL; i <= BRAZE_FLOAT64; ++i) {
    dtype.value(braze_dtype_name(static_cast<braze_dtype>(i)), static_cast<DType>(i));
  }
  nb::enum_<ScatterMode>(module, "ScatterMode")
      .value("replace", ScatterMode::Replace)
      .value("add", ScatterMode::Add)
      .value("multiply", ScatterMode::Multiply)
      .value("min", ScatterMode::Min)
      .value("max", ScatterMode::Max);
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

void bind_elementwise(nb::class_<Value>& value) {
  using Unary = Value (*)(const Value&);
  for (const auto& [name, op] :
       std::initializer_list<std::pair<const char*, Unary>>{{"__neg__", (operator-)},
                                                            {"__invert__", (operator~)},
                                                            {"abs", abs},
                                                            {"floor", floor},
                                                            {"ceil", ceil},
                                                            {"round", round},
                                                            {"sqrt", sqrt},
                                                            {"rsqrt", rsqrt},
                                                            {"exp", exp},
                                                            {"expm1", expm1},
                                                            {"log", log},
                                                            {"log1p", log1p},
                                                            {"tanh", tanh},
                                                            {"erf", erf},
                                                            {"sigmoid", sigmoid},
                                                            {"sin", sin},
                                                            {"cos", cos},
                                                            {"tan", tan},
                                                            {"sinh", sinh},
                                                            {"cosh", cosh},
                                                            {"asin", asin},
                                                            {"acos", acos},
                                                            {"atan", atan},
                                                            {"asinh", asinh},
                                                            {"acosh", acosh},
                                                            {"atanh", atanh},
                                                            {"sign", sign},
                                                            {"is_negative", is_negative},
                                                            {"is_nan", is_nan},
                                                            {"relu", relu},
                                                            {"silu", silu},
                                                            {"gelu", gelu},
                                                            {"gelu_tanh", gelu_tanh},
                                                            {"softplus", softplus},
                                                            {"stop_gradient", stop_gradient},
                                                            {"alias", alias},
                                                            {"widen", widen}}) {
    value.def(name, op);
  }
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
                                      {"__ge__", greater_equal},
                                      {"equal", equal},
                                      {"not_equal", not_equal},
                                      {"minimum", minimum},
                                      {"maximum", maximum}}) {
    value.def(name.c_str(), [op](const Value& a, nb::handle b) { return op(a, operand_of(b)); });
  }
  value
      .def("where", [](const Value& c, nb::handle a,
                       nb::handle b) { return where(c, operand_of(a), operand_of(b)); })
      .def("cast", [](const Value& x, DType dtype) { return cast(x, dtype); })
      .def("narrow", narrow)
      .def("clamp",
           [](const Value& x, const Value& low, const Value& high) { return clamp(x, low, high); })
      .def("leaky_relu", [](const Value& x, const Value& slope) { return leaky_relu(x, slope); })
      .def("atan2", [](const Value& y, const Value& x) { return atan2(y, x); })
      .def("logarithm", logarithm)
      .def("multiply_add", multiply_add)
      .def("copy_sign", copy_sign)
      .def("floor_divide", floor_divide)
      .def("floor_mod", floor_mod)
      .def("random_bits", random_bits);
}

void bind_movement(nb::class_<Value>& value) {
  value.def("reshape", reshape)
      .def("transpose", transpose)
      .def("swap_axes", swap_axes)
      .def("broadcast_to", broadcast_to)
      .def("squeeze", squeeze)
      .def("unsqueeze", unsqueeze)
      .def("slice", slice)
      .def("slice_between", slice_between)
      .def("split", split)
      .def("exact_quotient", exact_quotient)
      .def("tile", tile)
      .def_static("concat", concat)
      .def("pad", [](const Value& x, int axis, const Dim& before, const Dim& after,
                     nb::handle fill) { return pad(x, axis, before, after, operand_of(fill)); })
      .def("strided",
           [](const Value& x, const std::vector<std::tuple<Dim, int, Dim>>& axes) {
             std::vector<ViewAxis> view;
             view.reserve(axes.size());
             for (const auto& [size, along, step] : axes) view.push_back({size, along, step});
             return strided(x, view);
           })
      .def("positions", positions)
      .def("take", take)
      .def("from_front_only", from_front_only)
      .def("gather", [](const Value& x, const nb::list& at,
                        const Shape& shape) { return gather(x, subscripts_of(at), shape); })
      .def("scatter",
           [](const Value& x, const nb::list& at, const Value& updates, ScatterMode mode) {
             return scatter(x, subscripts_of(at), updates, mode);
           });
}

void bind_reductions(nb::class_<Value>& value) {
  value.def("sum", reduce_sum)
      .def("prod", reduce_prod)
      .def("min", reduce_min)
      .def("max", reduce_max)
      .def("mean", mean)
      .def("variance", variance)
      .def("layer_norm", layer_norm)
      .def("rms_norm", rms_norm)
      .def("log_sum_exp", log_sum_exp)
      .def("argmax", [](const Value& x, int axis) { return argmax(x, axis); })
      .def("argmin", [](const Value& x, int axis) { return argmin(x, axis); })
      .def("first_in_order", first_in_order)
      .def("take_along_axis", take_along_axis)
      .def("cumulative_sum", cumulative_sum)
      .def("cumulative_prod", cumulative_prod)
      .def("softmax", softmax)
      .def("log_softmax", log_softmax)
      .def("masked_softmax", masked_softmax)
      .def("normalized",
           [](const Value& x, const std::vector<int>& axes, double epsilon) {
             const auto [result, centre, spread, scale] = normalized(x, axes, epsilon);
             return std::tuple(result, centre, spread, scale);
           })
      .def("__matmul__", matmul);
}

void bind_windows(nb::module_& module, nb::class_<Value>& value) {
  nb::class_<WindowAxis>(module, "WindowAxis")
      .def(nb::init<Dim, Dim, Dim, Dim, Dim, Dim>())
      .def_ro("size", &WindowAxis::size)
      .def_ro("count", &WindowAxis::count)
      .def_ro("stride", &WindowAxis::stride)
      .def_ro("before", &WindowAxis::before);
  value
      .def("windows", [](const Value& x, const Window& window,
                         nb::handle fill) { return windows(x, window, operand_of(fill)); })
      .def("overlap_add", overlap_add)
      .def("convolution", convolution)
      .def("transposed_convolution", transposed_convolution)
      .def("convolution_weight_gradient", convolution_weight_gradient);
}

Value constant_of(Builder& builder, nb::handle array) {
  const nb::dict named;
  named["constant"] = array;
  return builder.constant(copy_of(Inputs(named).tensors().front()));
}

/// False if that contradicts what the model assumes of `size`.
bool confine(SizeFacts& facts, const Index& size, const DimRange& range) {
  if (range.min == range.max) return facts.assume_equal(size, range.min);
  if (!facts.assume_at_most(range.min, size)) return false;
  // Put as a clamp that changes nothing, the limit becomes part of the symbol's own range.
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
      .def("output", &Builder::output)
      .def("constant", constant_of)
      .def("real", &Builder::real_scalar)
      .def("integer", &Builder::integer_scalar)
      .def("size", [](Builder& builder, const Dim& size) { return builder.sizes({size}, {}); })
      .def("iota", &Builder::iota)
      .def("set_origin", &Builder::set_origin)
      .def("text", [](const Builder& builder) { return print_graph(infer_shapes(builder)); })
      .def("snapshot", snapshot);
  using Values = std::vector<Value>;
  module.def("grad", nb::overload_cast<const Value&, const Values&>(grad));
  module.def("grad", nb::overload_cast<const Values&, const Values&, const Values&>(grad));
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_types(module);
  bind_dim(module);
  nb::class_<Value> value(module, "Value");
  value.def_prop_ro("dtype", &Value::dtype)
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("rank", &Value::rank);
  bind_elementwise(value);
  bind_movement(value);
  bind_reductions(value);
  bind_windows(module, value);
  bind_builder(module);
}

}  // namespace braze::python
