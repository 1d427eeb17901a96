// Mutates protobuf without a schema: any bytes that parse as a message are treated as one.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "fuzz/mutators.h"

namespace braze::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

constexpr int kMostDepth = 16;

/// One field of a message. Only one of `number`, `bytes` and `fields` is in use.
struct Field {
  uint32_t tag;
  Wire wire;
  uint64_t number = 0;
  std::string bytes = {};
  std::vector<Field> fields = {};
};
using Message = std::vector<Field>;

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
}

std::optional<Message> parse(std::string_view bytes, int depth) {
  // A first byte below 8 would be field number 0, which is invalid. Testing for that here saves an
  // exception for most tensors' data.
  if (depth > kMostDepth || is_text(bytes) || static_cast<uint8_t>(bytes[0]) < 8) return {};
  Message message;
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      Field& field = message.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.wire == Wire::varint) field.number = reader.get_uint64();
      if (field.wire == Wire::fixed32) field.number = reader.get_fixed32();
      if (field.wire == Wire::fixed64) field.number = reader.get_fixed64();
      if (field.wire != Wire::length_delimited) continue;
      field.bytes = reader.get_bytes();
      if (auto inner = parse(field.bytes, depth + 1)) field.fields = std::move(*inner);
      if (!field.fields.empty()) field.bytes.clear();
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return message;
}

std::string encode(const Message& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message) {
    if (field.wire == Wire::varint) writer.add_uint64(field.tag, field.number);
    if (field.wire == Wire::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.wire == Wire::fixed64) writer.add_fixed64(field.tag, field.number);
    if (field.wire == Wire::length_delimited)
      writer.add_bytes(field.tag, field.bytes + encode(field.fields));
  }
  return bytes;
}

struct FieldRef {
  Message* message;
  size_t position;

  [[nodiscard]] Field& field() const { return (*message)[position]; }
};

void collect(Message& message, std::vector<FieldRef>& refs) {
  for (size_t i = 0; i < message.size(); ++i) {
    refs.push_back({&message, i});
    collect(message[i].fields, refs);
  }
}

uint32_t awkward_float_bits(Random& random) {
  constexpr std::array kSpecials = {NAN, INFINITY, -INFINITY};
  return std::bit_cast<uint32_t>(random() % 4 == 0 ? pick(kSpecials, random)
                                                   : static_cast<float>(awkward_real(random)));
}

/// Treats `bytes` as an array of int64 or float32, and changes one element.
void change_element(std::string& bytes, Random& random) {
  const size_t width = bytes.size() % 8 == 0 && random() % 4 != 0 ? 8 : 4;
  if (bytes.size() < width) return;
  const uint64_t bits = width == 8 ? awkward_integer(random) : awkward_float_bits(random);
  std::memcpy(&bytes[random() % (bytes.size() / width) * width], &bits, width);
}

void change_value(Field& field, const std::vector<FieldRef>& refs, Random& random) {
  if (field.wire != Wire::length_delimited) {
    field.number =
        field.wire == Wire::fixed32 ? awkward_float_bits(random) : awkward_integer(random);
  } else if (!is_text(field.bytes)) {
    change_element(field.bytes, random);
  } else if (random() % 4 == 0) {
    // Field 1 of an ONNX dimension is its size, so this turns a dimension's name into a size.
    field = {1, Wire::varint, static_cast<uint64_t>(awkward_integer(random))};
  } else {
    field.bytes = pick(refs, random).field().bytes;
  }
}

}  // namespace

std::string mutate_protobuf(std::string_view bytes, Random& random) {
  std::optional<Message> root = parse(bytes, 0);
  if (!root) return std::string(bytes);
  std::vector<FieldRef> refs;
  collect(*root, refs);
  if (random() % 4 == 0) {
    const auto [message, position] = pick(refs, random);
    const auto field = message->begin() + static_cast<ptrdiff_t>(position);
    random() % 2 == 0 ? message->erase(field) : message->insert(field, Field(*field));
  } else {
    std::erase_if(refs, [](const FieldRef& ref) { return !ref.field().fields.empty(); });
    // Usually skip the names: they are most of the leaves, but numbers cause most of the faults.
    const auto is_name = [](const FieldRef& ref) {
      return ref.field().wire == Wire::length_delimited && is_text(ref.field().bytes);
    };
    if (random() % 4 != 0 && !std::ranges::all_of(refs, is_name)) std::erase_if(refs, is_name);
    change_value(pick(refs, random).field(), refs, random);
  }
  return encode(*root);
}

}  // namespace braze::fuzz
