#include "tuning/protocol/program_json.h"

#include <nlohmann/json.hpp>

#include "ir/diagnostics.h"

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

/// The first of `count` enumerators that has this name.
template <typename Enum>
Enum named(const Json& name, size_t count, auto name_of) {
  for (size_t i = 0; i < count; ++i) {
    if (name_of(static_cast<Enum>(i)) == name.get<std::string_view>()) return static_cast<Enum>(i);
  }
  internal_error("a program mentions '{}'", name.get<std::string_view>());
}

template <typename Enum>
Enum named(const Json& name, std::span<const std::string_view> names) {
  return named<Enum>(name, names.size(), [&](Enum value) { return name_in(names, value); });
}

DType decode_dtype(const Json& name) {
  return named<DType>(name, kDTypes.size(), [](DType t) { return name_of(t); });
}

Op decode_op(const Json& name) {
  return named<Op>(name, kOps.size(), [](Op op) { return info(op).name; });
}

template <typename Items, typename Encode>
Json encode_each(const Items& items, Encode encode) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(encode(item));
  return list;
}

template <typename Decode>
auto decode_each(const Json& list, Decode decode) {
  std::vector<decltype(decode(list))> items;
  items.reserve(list.size());
  for (const Json& item : list) items.push_back(decode(item));
  return items;
}

Json encode_indices(std::span<const Index> list);
std::vector<Index> decode_indices(const Json& list);

Json encode_atom(const AtomRef& atom) {
  Json json = {{"kind", name_in(kAtomKinds, atom->kind)}, {"args", encode_indices(atom->args)}};
  if (!atom->name.empty() || atom->kind == AtomKind::Symbol) json["name"] = atom->name;
  if (atom->kind == AtomKind::Symbol) json["range"] = {atom->interval.min, atom->interval.max};
  return json;
}

Index decode_atom(const Json& json) {
  const std::vector<Index> args = decode_indices(json.at("args"));
  const auto kind = named<AtomKind>(json.at("kind"), kAtomKinds);
  if (kind == AtomKind::Variable) return variable(json.at("name"), args.at(0));
  if (kind == AtomKind::Symbol)
    return symbol(json.at("name"), {json.at("range").at(0), json.at("range").at(1)});
  Index result = args.at(0);
  for (const Index& next : std::span(args).subspan(1)) {
    if (kind == AtomKind::Div) result = result / next;
    if (kind == AtomKind::Mod) result = result % next;
    if (kind == AtomKind::Min) result = min(result, next);
    if (kind == AtomKind::Max) result = max(result, next);
    if (kind == AtomKind::Broadcast) result = broadcast_size(result, next);
  }
  return result;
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

Index decode_index(const Json& json) {
  if (json.is_number()) return json.get<int64_t>();
  Index sum = json.at("offset").get<int64_t>();
  for (const Json& term : json.at("terms")) {
    sum = sum + product(decode_each(term.at("factors"), decode_atom)) *
                    term.at("coefficient").get<int64_t>();
  }
  return sum;
}

Json encode_indices(std::span<const Index> list) { return encode_each(list, encode_index); }
std::vector<Index> decode_indices(const Json& list) { return decode_each(list, decode_index); }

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

Expr decode_expr(const Json& list) {
  std::vector<Expr> parts;
  for (const Json& json : list) {
    parts.emplace_back(ExprNode{
        .kind = named<ExprKind>(json.at("kind"), kExprKinds),
        .dtype = decode_dtype(json.at("dtype")),
        .op = decode_op(json.at("op")),
        .operands = decode_each(json.at("operands"), [&](const Json& i) { return parts.at(i); }),
        .number = json.at("number"),
        .indices = decode_indices(json.at("indices")),
        .guard = decode_indices(json.at("guard")),
        .form = named<Form>(json.at("form"), kForms)});
  }
  return parts.back();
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

Stage decode_stage(const Json& json) {
  const Json& combiner = json.at("combiner");
  return {.buffer = json.at("buffer"),
          .subscripts = decode_indices(json.at("subscripts")),
          .axes = decode_indices(json.at("axes")),
          .reduced = decode_indices(json.at("reduced")),
          .combiner = combiner.is_null() ? std::nullopt : std::optional(decode_op(combiner)),
          .value = decode_expr(json.at("value")),
          .kind = named<StageKind>(json.at("kind"), kStageKinds)};
}

Json encode_buffer(const Buffer& buffer) {
  return {{"name", buffer.name},
          {"dtype", name_of(buffer.dtype)},
          {"storage", name_in(kStorages, buffer.storage)},
          {"shape", encode_indices(buffer.shape)},
          {"overwrites", buffer.overwrites}};
}

Buffer decode_buffer(const Json& json) {
  return {json.at("name"), decode_dtype(json.at("dtype")),
          named<Storage>(json.at("storage"), kStorages), decode_indices(json.at("shape")),
          json.at("overwrites")};
}

Json encode_kernel(const Kernel& kernel) {
  return {{"name", kernel.name},
          {"buffers", encode_each(kernel.buffers, encode_buffer)},
          {"outer", encode_indices(kernel.outer)},
          {"stages", encode_each(kernel.stages, encode_stage)}};
}

Kernel decode_kernel(const Json& json) {
  return {json.at("name"), decode_each(json.at("buffers"), decode_buffer),
          decode_indices(json.at("outer")), decode_each(json.at("stages"), decode_stage)};
}

Json encode_slot(const Slot& slot) {
  return {{"kind", name_in(kSlotKinds, slot.kind)},
          {"dtype", name_of(slot.dtype)},
          {"shape", encode_indices(slot.shape)},
          {"port", slot.port},
          {"defines", encode_indices(slot.defines)}};
}

Slot decode_slot(const Json& json) {
  return {.kind = named<Slot::Kind>(json.at("kind"), kSlotKinds),
          .dtype = decode_dtype(json.at("dtype")),
          .shape = decode_indices(json.at("shape")),
          .port = json.at("port"),
          .defines = decode_indices(json.at("defines"))};
}

Json encode_launch(const Launch& launch) {
  return {{"kernel", launch.kernel}, {"arguments", launch.arguments}, {"sites", launch.sites}};
}

Launch decode_launch(const Json& json) {
  return {json.at("kernel"),
          json.at("arguments").get<std::vector<TensorId>>(),
          json.at("sites").get<std::vector<std::string>>(),
          {}};
}

}  // namespace

Json encode_program(const Program& program) {
  return {{"is_plain", program.steps.size() == 1 && program.chains.empty()},
          {"tensors", encode_each(program.tensors, encode_slot)},
          {"kernels", encode_each(program.kernels, encode_kernel)},
          {"launches", encode_each(program.launches, encode_launch)}};
}

std::string program_text(const Program& program) {
  return encode_program(program).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Program decode_program(const Json& json) {
  if (!json.at("is_plain")) internal_error("only a plain list of launches can be decoded");
  return {decode_each(json.at("tensors"), decode_slot),
          decode_each(json.at("kernels"), decode_kernel),
          decode_each(json.at("launches"), decode_launch),
          {host::Launches{0, json.at("launches").size()}}};
}

}  // namespace braze
