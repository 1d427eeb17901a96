#include "frontend/importers/paddle/program.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::paddle {
namespace {

using Json = nlohmann::json;

/// The PIR version of Paddle 3.3. A later version could change what an operator means.
constexpr int64_t kNewestVersion = 4;
constexpr int kMostNesting = 32;

/// The dialects, indexed by the numbers that stand for them in names such as "1.matmul".
constexpr std::string_view kDialects[] = {"builtin", "pd_op", "cf", "custom_op", "pd_dist"};

/// The type that a program's JSON calls `tag`, such as "f32" or "ui8".
std::optional<DType> dtype_tagged(std::string_view tag) {
  if (tag == "bool") return DType::Bool;
  if (tag == "bf16") return DType::BF16;
  return find_dtype([&](const DTypeInfo& row) {
    return tag ==
               fmt::format("{}{}{}", row.numpy_kind, row.numpy_kind == 'u' ? "i" : "", row.bits) &&
           row.kind != NumberKind::Bool && row.numpy_kind != 'V';
  });
}

/// Attributes that say where an operation came from or runs, and not what it computes.
constexpr std::string_view kAnnotations[] = {"chunk_id",     "op_callstack", "op_device",
                                             "op_namescope", "op_role",      "origin_id",
                                             "place",        "struct_name",  "sym_shape_str"};

const Json& field(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end()) refuse("the field \"{}\" is missing", key);
  return *found;
}

const Json::array_t& elements_of(const Json& json) {
  if (!json.is_array()) refuse("expected an array, but found {}", json.type_name());
  return json.get_ref<const Json::array_t&>();
}

const Json& element(const Json& array, size_t position) {
  if (position >= elements_of(array).size()) refuse("an array has too few elements");
  return array[position];
}

const std::string& text_of(const Json& json) {
  if (!json.is_string()) refuse("expected a string, but found {}", json.type_name());
  return json.get_ref<const std::string&>();
}

int64_t integer_of(const Json& json) {
  if (!json.is_number_integer() ||
      (json.is_number_unsigned() && !std::in_range<int64_t>(json.get<uint64_t>()))) {
    refuse("expected an integer of 64 bits, but found {}",
           json.is_number() ? json.dump() : json.type_name());
  }
  return json.get<int64_t>();
}

std::vector<int64_t> integers_of(const Json& json) {
  std::vector<int64_t> integers;
  for (const Json& number : elements_of(json)) integers.push_back(integer_of(number));
  return integers;
}

/// The kind of a type or an attribute: "f32" for "0.t_f32".
std::string_view tag_of(const Json& json) {
  const std::string_view tag = text_of(field(json, "#"));
  return tag.substr(tag.find('_') + 1);
}

Type parse_type(const Json& json, bool is_element = false) {
  Type type;
  type.name = tag_of(json);
  if (type.name == "dtensor") {
    type.kind = Type::Kind::Tensor;
    type.name = tag_of(element(field(json, "D"), 0));
    type.shape = integers_of(element(field(json, "D"), 1));
    type.dtype = dtype_tagged(type.name);
  } else if (type.name == "vec" && !is_element) {
    type.kind = Type::Kind::List;
    for (const Json& part : elements_of(field(json, "D")))
      type.elements.push_back(parse_type(part, true));
  }
  return type;
}

Attribute parse_scalar(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_string()) return text_of(json);
  return integer_of(json);
}

/// Infinities and NaN, which Paddle writes as strings because JSON has no such numbers.
double parse_special_real(const std::string& name) {
  if (name == "INF") return std::numeric_limits<double>::infinity();
  if (name == "-INF") return -std::numeric_limits<double>::infinity();
  if (name == "NaN") return std::numeric_limits<double>::quiet_NaN();
  refuse("\"{}\" is not a number", name);
}

Attribute parse_single(const Json& json) {
  const std::string_view tag = tag_of(json);
  if (json.contains("VD")) return parse_special_real(text_of(json["VD"]));
  if (tag == "intarray") return integers_of(field(json, "D"));
  // A scalar is a dtype and one number. A complex scalar has two, and is not read.
  if (tag == "scalar" && elements_of(field(json, "D")).size() == 2)
    return parse_scalar(json["D"][1]);
  for (const std::string_view plain : {"bool", "i32", "i64", "f32", "f64", "str", "dtype"}) {
    if (tag == plain) return parse_scalar(field(json, "D"));
  }
  return {};
}

Attribute parse_attribute(const Json& json) {
  if (tag_of(json) != "array") return parse_single(json);
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (const Json& part : elements_of(field(json, "D"))) {
    Attribute number = parse_single(part);
    if (const bool* truth = std::get_if<bool>(&number)) number = int64_t{*truth};
    if (const auto* integer = std::get_if<int64_t>(&number)) {
      integers.push_back(*integer);
      number = static_cast<double>(*integer);
    }
    if (!std::holds_alternative<double>(number)) return {};
    reals.push_back(std::get<double>(number));
  }
  return integers.size() == reals.size() ? Attribute(integers) : Attribute(reals);
}

/// Whether the flag `name` is set for an operation's result.
bool result_flag(const Json& operation, std::string_view name, size_t result) {
  if (!operation.contains("OA")) return false;
  for (const Json& entry : elements_of(operation["OA"])) {
    if (text_of(field(entry, "N")) != name) continue;
    const Attribute attribute = parse_attribute(field(entry, "AT"));
    const auto* flags = std::get_if<std::vector<int64_t>>(&attribute);
    return flags != nullptr && result < flags->size() && (*flags)[result] != 0;
  }
  return false;
}

std::string full_name(const std::string& name) {
  for (size_t i = 0; i < std::size(kDialects); ++i) {
    if (name.starts_with(fmt::format("{}.", i)))
      return fmt::format("{}{}", kDialects[i], name.substr(1));
  }
  return name;
}

std::string name_in(const Operation& operation, std::string_view attribute) {
  const auto found = operation.attributes.find(attribute);
  if (found == operation.attributes.end() || !std::holds_alternative<std::string>(found->second))
    refuse("{} has no {}", operation.name, attribute);
  return std::get<std::string>(found->second);
}

class Reader {
 public:
  Program read(const Json& program) && {
    const Json& block = element(field(element(field(program, "regions"), 0), "blocks"), 0);
    program_.operations = read_block(block, 0);
    return std::move(program_);
  }

 private:
  std::vector<Operation> read_block(const Json& block, int depth) {
    if (depth > kMostNesting) refuse("blocks are nested more than {} deep", kMostNesting);
    for (const char* key : {"args", "kwargs"}) {
      if (!block.contains(key)) continue;
      for (const Json& argument : elements_of(block[key]))
        defined_.insert(integer_of(field(argument, "#")));
    }
    std::vector<Operation> operations;
    for (const Json& json : elements_of(field(block, "ops"))) {
      within(fmt::format("operation {}", operations.size()), [&] {
        const bool is_parameter = text_of(field(json, "#")) == "p";
        operations.push_back(is_parameter ? read_parameter(json) : read_operation(json, depth));
        if (!is_parameter && depth == 0) note_endpoint(operations.back(), json);
      });
    }
    return operations;
  }

  Result read_result(const Json& json, bool stops_gradient) {
    const ValueId id = integer_of(field(json, "%"));
    if (id != kNoValue && !defined_.insert(id).second) refuse("%{} is defined twice", id);
    return {id, parse_type(field(json, "TT")), stops_gradient};
  }

  /// Parameters have a short form, whose attributes are known by position.
  Operation read_parameter(const Json& json) {
    const std::string& name = text_of(element(field(json, "A"), 3));
    // A program that is not written as trainable has no flags.
    const auto flag = [&](size_t position, bool fallback) {
      return json.contains("OA") ? integer_of(element(json["OA"], position)) != 0 : fallback;
    };
    Operation operation;
    operation.name = "builtin.parameter";
    operation.attributes["parameter_name"] = name;
    const Result& result =
        operation.results.emplace_back(read_result(field(json, "O"), flag(1, false)));
    const bool is_saved = flag(0, name.find("__non_persistable") == std::string::npos);
    program_.parameters.push_back({name, result.id, result.type, is_saved});
    return operation;
  }

  Operation read_operation(const Json& json, int depth) {
    Operation operation;
    operation.name = full_name(text_of(field(json, "#")));
    for (const Json& operand : elements_of(field(json, "I"))) {
      const ValueId id = operation.operands.emplace_back(integer_of(field(operand, "%")));
      if (id != kNoValue && !defined_.contains(id)) refuse("%{} is used before it is defined", id);
    }
    for (const Json& entry : elements_of(field(json, "A"))) {
      const std::string& name = text_of(field(entry, "N"));
      if (name == "struct_name") operation.layer = text_of(field(field(entry, "AT"), "D"));
      if (std::ranges::count(kAnnotations, name) != 0) continue;
      operation.attributes[name] = within(fmt::format("attribute '{}'", name),
                                          [&] { return parse_attribute(field(entry, "AT")); });
    }
    if (json.contains("regions")) {
      for (const Json& region : elements_of(json["regions"])) {
        for (const Json& block : elements_of(field(region, "blocks"))) {
          operation.blocks.push_back(read_block(block, depth + 1));
          if (!block.contains("args")) continue;
          for (const Json& argument : elements_of(block["args"]))
            operation.parameters.push_back(integer_of(field(argument, "#")));
        }
      }
    }
    for (const Json& result : elements_of(field(json, "O"))) {
      operation.results.push_back(
          read_result(result, result_flag(json, "stop_gradient", operation.results.size())));
    }
    return operation;
  }

  void note_endpoint(const Operation& operation, const Json& json) {
    if (operation.name == "pd_op.data" || operation.name == "pd_op.feed") {
      if (operation.results.size() != 1) refuse("{} must have one result", operation.name);
      const bool is_saved = result_flag(json, "persistable", 0);
      const Result& result = operation.results[0];
      (is_saved ? program_.parameters : program_.inputs)
          .push_back({name_in(operation, "name"), result.id, result.type, is_saved});
    } else if (operation.name == "pd_op.fetch" || operation.name == "builtin.shadow_output") {
      if (operation.operands.size() != 1) refuse("{} must have one operand", operation.name);
      const char* attribute = operation.name == "pd_op.fetch" ? "name" : "output_name";
      program_.outputs.push_back({name_in(operation, attribute), operation.operands[0], {}});
    }
  }

  Program program_;
  std::set<ValueId> defined_;
};

Json parse_json(std::string_view text) {
  if (text.empty()) refuse("the file is empty");
  if (is_git_lfs_pointer(text)) refuse("this is a Git LFS pointer: fetch it with `git lfs pull`");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) refuse("the JSON is cut short, after {} bytes", text.size());
    refuse("this is not JSON: it goes wrong at byte {}", error.byte);
  } catch (const Json::out_of_range&) {
    refuse("the JSON holds a number that is out of range");
  }
}

}  // namespace

Program parse_program(std::string_view text) {
  const Json json = parse_json(text);
  if (!json.contains("base_code") || text_of(field(json["base_code"], "magic")) != "pir")
    refuse("this JSON is not a Paddle program, as paddle.jit.save writes");
  const int64_t version = integer_of(field(json["base_code"], "version"));
  if (version < 0 || version > kNewestVersion)
    refuse("PIR version {} is not supported: the newest known is {}", version, kNewestVersion);
  return Reader().read(field(json, "program"));
}

std::vector<ValueId> values_read_by(const Operation& operation) {
  std::vector<ValueId> values = operation.operands;
  for (const std::vector<Operation>& block : operation.blocks) {
    std::set<ValueId> local;
    for (const Operation& inner : block) {
      // The arguments of a block have negative numbers.
      for (const ValueId id : values_read_by(inner)) {
        if (id > 0 && !local.contains(id)) values.push_back(id);
      }
      for (const Result& result : inner.results) local.insert(result.id);
    }
  }
  std::erase(values, kNoValue);
  return values;
}

std::string describe(const Operation& operation) {
  std::string text = operation.name;
  if (!operation.results.empty()) text += fmt::format(" %{}", operation.results[0].id);
  if (operation.layer.size() > 1) text += " in " + operation.layer;
  return text;
}

DType dtype_of(const Type& type) {
  if (type.kind != Type::Kind::Tensor) refuse("it is a '{}', and not a dense tensor", type.name);
  if (!type.dtype) refuse("its element type '{}' is not supported", type.name);
  return *type.dtype;
}

}  // namespace braze::paddle
