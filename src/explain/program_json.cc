#include "explain/program_json.h"

#include <nlohmann/json.hpp>

namespace braze {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 7> kAtomKinds = {"symbol", "variable", "div",      "mod",
                                                        "min",    "max",      "broadcast"};
constexpr std::array<std::string_view, 10> kExprKinds = {
    "literal",    "position",     "holds",   "load",       "apply",
    "safe_index", "safe_divisor", "shuffle", "fold_lanes", "update"};
constexpr std::array<std::string_view, 5> kForms = {"plain", "up_to_one", "rounds_twice",
                                                    "unrounded", "approximate"};
constexpr std::array<std::string_view, 4> kStageKinds = {"plain", "contraction", "scan", "sort"};
constexpr std::array<std::string_view, 5> kStorages = {"input", "constant", "output", "updated",
                                                       "local"};
constexpr std::array<std::string_view, 5> kSlotKinds = {"input", "output", "constant", "temporary",
                                                        "part"};

template <typename Enum>
std::string_view name_in(std::span<const std::string_view> names, Enum value) {
  return names[static_cast<size_t>(value)];
}

template <typename Items, typename Encode>
Json encode_each(const Items& items, Encode encode) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(encode(item));
  return list;
}

Json encode_indices(std::span<const Index> list);

Json encode_atom(const AtomRef& atom) {
  Json json = {{"kind", name_in(kAtomKinds, atom->kind)}, {"args", encode_indices(atom->args)}};
  if (!atom->name.empty() || atom->kind == AtomKind::Symbol) json["name"] = atom->name;
  if (atom->kind == AtomKind::Symbol) json["range"] = {atom->interval.min, atom->interval.max};
  return json;
}

/// A constant becomes a number, and any other index an offset with a list of terms.
Json encode_index(const Index& e) {
  if (e.constant()) return Polynomial::offset(e);
  const auto encode_term = [](const Term& term) {
    return Json{{"coefficient", term.coefficient},
                {"factors", encode_each(term.factors, encode_atom)}};
  };
  return {{"offset", Polynomial::offset(e)},
          {"terms", encode_each(Polynomial::terms(e), encode_term)}};
}

Json encode_indices(std::span<const Index> list) { return encode_each(list, encode_index); }

/// A list of the subexpressions, operands first. Each gives its operands as list positions.
Json encode_expr(const Expr& root) {
  ExprMap<size_t> places;
  return encode_each(subexpressions(root), [&](const Expr& e) {
    places.emplace(e, places.size());
    return Json{{"kind", name_in(kExprKinds, e->kind)},
                {"dtype", name_of(e->dtype)},
                {"op", info(e->op).name},
                {"operands", encode_each(e->operands, [&](const Expr& x) { return places.at(x); })},
                {"number", e->number},
                {"indices", encode_indices(e->indices)},
                {"guard", encode_indices(e->guard)},
                {"form", name_in(kForms, e->form)}};
  });
}

Json encode_stage(const Stage& stage) {
  return {{"buffer", stage.buffer},
          {"subscripts", encode_indices(stage.subscripts)},
          {"axes", encode_indices(stage.axes)},
          {"reduced", encode_indices(stage.reduced)},
          {"combiner", stage.combiner ? Json(info(*stage.combiner).name) : Json()},
          {"value", encode_expr(stage.value)},
          {"kind", name_in(kStageKinds, stage.kind)}};
}

Json encode_buffer(const Buffer& buffer) {
  return {{"name", buffer.name},
          {"dtype", name_of(buffer.dtype)},
          {"storage", name_in(kStorages, buffer.storage)},
          {"shape", encode_indices(buffer.shape)},
          {"overwrites", buffer.overwrites}};
}

Json encode_kernel(const Kernel& kernel) {
  return {{"name", kernel.name},
          {"buffers", encode_each(kernel.buffers, encode_buffer)},
          {"outer", encode_indices(kernel.outer)},
          {"stages", encode_each(kernel.stages, encode_stage)}};
}

Json encode_slot(const Slot& slot) {
  return {{"kind", name_in(kSlotKinds, slot.kind)},
          {"dtype", name_of(slot.dtype)},
          {"shape", encode_indices(slot.shape)},
          {"port", slot.port},
          {"defines", encode_indices(slot.defines)}};
}

Json encode_launch(const Launch& launch) {
  return {{"kernel", launch.kernel}, {"arguments", launch.arguments}, {"sites", launch.sites}};
}

Json encode_program(const Program& program) {
  return {{"is_plain", program.steps.size() == 1 && program.chains.empty()},
          {"tensors", encode_each(program.tensors, encode_slot)},
          {"kernels", encode_each(program.kernels, encode_kernel)},
          {"launches", encode_each(program.launches, encode_launch)}};
}

}  // namespace

std::string program_text(const Program& program) {
  return encode_program(program).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace braze
