// There is no schema here: bytes that parse as a message are taken for one.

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

/// It holds a `number`, `bytes` or `fields`.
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
  // No field has the number 0. Seeing that here saves an exception for most tensors.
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

struct Place {
  Message* message;
  size_t position;

  [[nodiscard]] Field& field() const { return (*message)[position]; }
};

void collect(Message& message, std::vector<Place>& places) {
  for (size_t i = 0; i < message.size(); ++i) {
    places.push_back({&message, i});
    collect(message[i].fields, places);
  }
}

uint32_t awkward_float_bits(Random& random) {
  constexpr std::array kSpecials = {NAN, INFINITY, -INFINITY};
  return std::bit_cast<uint32_t>(random() % 4 == 0 ? pick(kSpecials, random)
                                                   : static_cast<float>(awkward_real(random)));
}

/// Of int64 or float32.
void change_element(std::string& bytes, Random& random) {
  const size_t width = bytes.size() % 8 == 0 && random() % 4 != 0 ? 8 : 4;
  if (bytes.size() < width) return;
  const uint64_t bits = width == 8 ? awkward_integer(random) : awkward_float_bits(random);
  std::memcpy(&bytes[random() % (bytes.size() / width) * width], &bits, width);
}

void change_value(Field& field, const std::vector<Place>& places, Random& random) {
  if (field.wire != Wire::length_delimited) {
    field.number =
        field.wire == Wire::fixed32 ? awkward_float_bits(random) : awkward_integer(random);
  } else if (!is_text(field.bytes)) {
    change_element(field.bytes, random);
  } else if (random() % 4 == 0) {
    // So a dimension's name becomes a size.
    field = {1, Wire::varint, static_cast<uint64_t>(awkward_integer(random))};
  } else {
    field.bytes = pick(places, random).field().bytes;
  }
}

}  // namespace

std::string mutate_protobuf(std::string_view bytes, Random& random) {
  std::optional<Message> root = parse(bytes, 0);
  if (!root) return std::string(bytes);
  std::vector<Place> places;
  collect(*root, places);
  if (random() % 4 == 0) {
    const auto [message, position] = pick(places, random);
    const auto field = message->begin() + static_cast<ptrdiff_t>(position);
    random() % 2 == 0 ? message->erase(field) : message->insert(field, Field(*field));
  } else {
    std::erase_if(places, [](const Place& place) { return !place.field().fields.empty(); });
    // Most leaves are names, and most faults come of numbers.
    const auto is_name = [](const Place& place) {
      return place.field().wire == Wire::length_delimited && is_text(place.field().bytes);
    };
    if (random() % 4 != 0 && !std::ranges::all_of(places, is_name)) std::erase_if(places, is_name);
    change_value(pick(places, random).field(), places, random);
  }
  return encode(*root);
}

}  // namespace braze::fuzz
