#include "frontend/importers/onnx/proto.h"

#include <algorithm>
#include <bit>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "frontend/importers/source_files.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// Fields are matched by number and wire type together, so one of the wrong type is skipped as
// unknown rather than misread. The numbers are those of onnx.proto.
constexpr uint32_t varint(uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t fixed32(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr uint32_t delimited(uint32_t field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}

Reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

std::string_view get_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Visits the bits of each number in the current field, which may be packed or not.
void for_each_number(Reader& reader, Wire element, const std::function<void(uint64_t)>& visit) {
  const auto visit_all = [&](auto packed) {
    for (uint64_t bits : packed) visit(bits);
  };
  const bool packed = reader.wire_type() == Wire::length_delimited;
  if (element == Wire::fixed32) {
    packed ? visit_all(reader.get_packed_fixed32()) : visit(reader.get_fixed32());
  } else if (element == Wire::fixed64) {
    packed ? visit_all(reader.get_packed_fixed64()) : visit(reader.get_fixed64());
  } else {
    packed ? visit_all(reader.get_packed_uint64()) : visit(reader.get_uint64());
  }
}

void append_integers(Reader& reader, std::vector<int64_t>& list) {
  for_each_number(reader, Wire::varint,
                  [&](uint64_t bits) { list.push_back(static_cast<int64_t>(bits)); });
}

void append_floats(Reader& reader, std::vector<float>& list) {
  for_each_number(reader, Wire::fixed32, [&](uint64_t bits) {
    list.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  });
}

/// The standard operators' domain has two spellings.
std::string_view get_domain(Reader& reader) {
  const std::string_view domain = get_bytes(reader);
  return domain == "ai.onnx" ? std::string_view() : domain;
}

/// Adds to `names` what `graph` reads and does not define.
void append_captures(const GraphProto& graph, std::vector<std::string_view>& names) {
  std::set<std::string_view> known = {""};
  for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) known.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](std::string_view name) {
    if (known.insert(name).second) names.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    std::ranges::for_each(node.inputs, read);
    std::ranges::for_each(node.captures, read);
  }
  for (const ValueInfoProto& output : graph.outputs) read(output.name);
}

void parse_graph(Reader reader, GraphProto& graph, int depth);

Subgraph parse_subgraph(Reader reader, int depth) {
  if (depth >= kMostNesting) refuse("graphs are nested more than {} deep", kMostNesting);
  auto graph = std::make_shared<GraphProto>();
  parse_graph(reader, *graph, depth + 1);
  return graph;
}

// clang-format off: one line a field reads like the schema.

void parse_entry(Reader reader, std::map<std::string_view, std::string_view>& entries) {
  std::string_view key, value;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): key = get_bytes(reader); break;
      case delimited(2): value = get_bytes(reader); break;
      default: reader.skip();
    }
  }
  entries[key] = value;
}

TensorProto parse_tensor(std::string_view bytes) {
  TensorProto tensor;
  tensor.encoded = bytes;
  for (Reader reader = reader_of(bytes); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1): case delimited(1): append_integers(reader, tensor.dims); break;
      case varint(2): tensor.data_type = reader.get_int64(); break;
      case delimited(8): tensor.name = get_bytes(reader); break;
      case delimited(9): tensor.raw_data = get_bytes(reader); break;
      case delimited(13): parse_entry(reader.get_message(), tensor.external_data); break;
      case varint(14): tensor.is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  return tensor;
}

AttributeProto parse_attribute(Reader reader, int depth) {
  enum Kind : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  AttributeProto attribute;
  int64_t kind = 0;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string_view> strings;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): attribute.name = get_bytes(reader); break;
      case fixed32(2): attribute.value = reader.get_float(); break;
      case varint(3): attribute.value = reader.get_int64(); break;
      case delimited(4): attribute.value = get_bytes(reader); break;
      case delimited(5): attribute.value = parse_tensor(get_bytes(reader)); break;
      case delimited(6): attribute.value = parse_subgraph(reader.get_message(), depth); break;
      case fixed32(7): case delimited(7): append_floats(reader, floats); break;
      case varint(8): case delimited(8): append_integers(reader, ints); break;
      case delimited(9): strings.push_back(get_bytes(reader)); break;
      case varint(20): kind = reader.get_int64(); break;
      case delimited(21): attribute.reference = get_bytes(reader); break;
      default: reader.skip();
    }
  }
  if (kind == kFloats || !floats.empty()) attribute.value = std::move(floats);
  if (kind == kInts || !ints.empty()) attribute.value = std::move(ints);
  if (kind == kStrings || !strings.empty()) attribute.value = std::move(strings);
  // A proto3 writer leaves out a value that is zero or empty.
  if (std::holds_alternative<std::monostate>(attribute.value)) {
    if (kind == kFloat) attribute.value = 0.0F;
    if (kind == kInt) attribute.value = int64_t{0};
    if (kind == kString) attribute.value = std::string_view();
  }
  return attribute;
}

NodeProto parse_node(Reader reader, int depth) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): node.inputs.push_back(get_bytes(reader)); break;
      case delimited(2): node.outputs.push_back(get_bytes(reader)); break;
      case delimited(3): node.name = get_bytes(reader); break;
      case delimited(4): node.op_type = get_bytes(reader); break;
      case delimited(5): node.attributes.push_back(parse_attribute(reader.get_message(), depth)); break;
      case delimited(7): node.domain = get_domain(reader); break;
      case delimited(8): node.overload = get_bytes(reader); break;
      default: reader.skip();
    }
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) append_captures(**graph, node.captures);
  }
  return node;
}

DimensionProto parse_dimension(Reader reader) {
  DimensionProto dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): dimension.value = reader.get_int64(); break;
      case delimited(2): dimension.param = get_bytes(reader); break;
      default: reader.skip();
    }
  }
  return dimension;
}

std::vector<DimensionProto> parse_shape(Reader reader) {
  std::vector<DimensionProto> shape;
  while (reader.next(1, Wire::length_delimited)) {
    shape.push_back(parse_dimension(reader.get_message()));
  }
  return shape;
}

void parse_type(Reader type, ValueInfoProto& info) {
  while (type.next(1, Wire::length_delimited)) {
    info.is_tensor = true;
    for (Reader reader = type.get_message(); reader.next();) {
      switch (reader.tag_and_type()) {
        case varint(1): info.elem_type = reader.get_int64(); break;
        case delimited(2): info.shape = parse_shape(reader.get_message()); break;
        default: reader.skip();
      }
    }
  }
}

ValueInfoProto parse_value_info(Reader reader) {
  ValueInfoProto info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): info.name = get_bytes(reader); break;
      case delimited(2): parse_type(reader.get_message(), info); break;
      default: reader.skip();
    }
  }
  return info;
}

void parse_graph(Reader reader, GraphProto& graph, int depth) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): graph.nodes.push_back(parse_node(reader.get_message(), depth)); break;
      case delimited(2): graph.name = get_bytes(reader); break;
      case delimited(10): graph.doc_string = get_bytes(reader); break;
      case delimited(5): graph.initializers.push_back(parse_tensor(get_bytes(reader))); break;
      case delimited(11): graph.inputs.push_back(parse_value_info(reader.get_message())); break;
      case delimited(12): graph.outputs.push_back(parse_value_info(reader.get_message())); break;
      case delimited(15): refuse("sparse initialisers are not supported");
      default: reader.skip();
    }
  }
}

void parse_opset_import(Reader reader, std::optional<int64_t>& opset) {
  std::string_view domain;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): domain = get_domain(reader); break;
      case varint(2): version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  if (domain.empty()) opset = version;
}

void parse_function(Reader reader, ModelProto& model) {
  std::string_view domain, name, overload;
  FunctionProto function;
  GraphProto& body = function.body;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): name = get_bytes(reader); break;
      case delimited(4): body.inputs.emplace_back().name = get_bytes(reader); break;
      case delimited(5): body.outputs.emplace_back().name = get_bytes(reader); break;
      case delimited(7): body.nodes.push_back(parse_node(reader.get_message(), 0)); break;
      case delimited(9): parse_opset_import(reader.get_message(), function.opset); break;
      case delimited(10): domain = get_domain(reader); break;
      case delimited(11): function.defaults.push_back(parse_attribute(reader.get_message(), 0)); break;
      case delimited(13): overload = get_bytes(reader); break;
      default: reader.skip();
    }
  }
  if (!model.functions.emplace(FunctionName(domain, name, overload), std::move(function)).second) {
    refuse("function '{}' is defined twice", name);
  }
}

/// The model, or nothing if the message has no graph.
std::optional<ModelProto> parse_fields_of_model(Reader reader) {
  ModelProto model;
  bool has_graph = false;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): model.ir_version = reader.get_int64(); break;
      case delimited(2): model.producer_name = get_bytes(reader); break;
      case delimited(4): model.domain = get_bytes(reader); break;
      case varint(5): model.model_version = reader.get_int64(); break;
      case delimited(6): model.doc_string = get_bytes(reader); break;
      case delimited(7): parse_graph(reader.get_message(), model.graph, 0); has_graph = true; break;
      case delimited(8): parse_opset_import(reader.get_message(), model.opset); break;
      case delimited(14): parse_entry(reader.get_message(), model.metadata_props); break;
      case delimited(25): parse_function(reader.get_message(), model); break;
      default: reader.skip();
    }
  }
  return has_graph ? std::optional(std::move(model)) : std::nullopt;
}

void parse_typed_values(Reader reader, const std::function<void(uint64_t)>& visit) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case fixed32(4): case delimited(4): for_each_number(reader, Wire::fixed32, visit); break;
      case fixed64(10): case delimited(10): for_each_number(reader, Wire::fixed64, visit); break;
      case varint(5): case delimited(5):
      case varint(7): case delimited(7):
      case varint(11): case delimited(11): for_each_number(reader, Wire::varint, visit); break;
      default: reader.skip();
    }
  }
}

// clang-format on

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view format;
};

/// What people most often have when they think that they have an ONNX file.
constexpr Signature kOtherFormats[] = {
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint"},
    {0, "\x1f\x8b", "a gzip archive"},
    {0, "\177ELF", "a shared library or a compiled model"},
    {0, "\x89HDF", "an HDF5 file"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF file"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "a model in onnxruntime's own format"},
    {8, "{\"", "a safetensors file"},
    {0, "<!", "a web page"},
    {0, "<html", "a web page"},
};

[[noreturn]] void refuse_as_no_model(std::string_view bytes) {
  if (bytes.empty()) refuse("the file is empty");
  if (is_git_lfs_pointer(bytes)) {
    refuse("this is a Git LFS pointer, not the model: fetch it with `git lfs pull`");
  }
  for (const auto& [offset, magic, format] : kOtherFormats) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) {
      refuse("this is not an ONNX model: it looks like {}", format);
    }
  }
  // Writers start with ir_version, so bytes that start with its tag were probably a model.
  if (bytes.front() == static_cast<char>(varint(1))) refuse("the model is truncated or damaged");
  refuse("this is not an ONNX model");
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  try {
    if (auto model = parse_fields_of_model(reader_of(bytes))) return std::move(*model);
  } catch (const protozero::exception&) {
    refuse_as_no_model(bytes);
  }
  refuse_as_no_model(bytes);
}

void for_each_typed_value(const TensorProto& tensor, const std::function<void(uint64_t)>& visit) {
  try {
    parse_typed_values(reader_of(tensor.encoded), visit);
  } catch (const protozero::exception&) {
    refuse("its data is damaged");
  }
}

}  // namespace braze::onnx
