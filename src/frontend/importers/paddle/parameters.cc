#include "frontend/importers/paddle/parameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/diagnostics.h"
#include "ir/moving_bytes.h"

namespace braze::paddle {
namespace {

/// The dtypes, by their numbers in Paddle's `VarType`.
constexpr std::pair<uint64_t, DType> kElementTypes[] = {
    {0, DType::Bool}, {1, DType::I16}, {2, DType::I32}, {3, DType::I64}, {4, DType::F16},
    {5, DType::F32},  {6, DType::F64}, {20, DType::U8}, {21, DType::I8}, {22, DType::BF16}};

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size())
    refuse("the file is cut short: {} more bytes are needed, and {} remain", count, rest.size());
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

template <typename T>
T take_number(std::string_view& rest) {
  T number;
  std::ranges::copy(take_bytes(rest, sizeof(T)), reinterpret_cast<char*>(&number));
  return number;
}

struct Header {
  DType dtype;
  std::vector<int64_t> shape;
};

/// A `TensorDesc` message.
Header parse_description(std::string_view bytes) {
  using protozero::pbf_wire_type;
  using protozero::tag_and_type;
  std::optional<uint64_t> code;
  std::vector<int64_t> shape;
  try {
    for (protozero::pbf_reader message(bytes.data(), bytes.size()); message.next();) {
      if (message.tag_and_type() == tag_and_type(1, pbf_wire_type::varint)) {
        code = message.get_uint64();
      } else if (message.tag_and_type() == tag_and_type(2, pbf_wire_type::varint)) {
        shape.push_back(message.get_int64());
      } else {
        refuse("its header has a field that is not known");
      }
    }
  } catch (const protozero::exception&) {
    refuse("its header is damaged");
  }
  if (!code) refuse("its header gives no element type");
  for (const auto& [number, dtype] : kElementTypes) {
    if (number == *code) return {dtype, shape};
  }
  refuse("element type {} is not supported", *code);
}

Header take_header(std::string_view& rest) {
  // The version of the record, the count of its tables of sequence offsets, and another version.
  if (take_number<uint32_t>(rest) != 0 || take_number<uint64_t>(rest) != 0 ||
      take_number<uint32_t>(rest) != 0) {
    refuse("no dense tensor starts here: the file is damaged, or is not a .pdiparams file");
  }
  const auto length = take_number<uint32_t>(rest);
  return parse_description(take_bytes(rest, length));
}

Tensor take_tensor(std::string_view& rest, const Type& declared, bool discards) {
  const DType expected = dtype_of(declared);
  if (rest.empty()) refuse("the file ends before it: it is cut short, or is another model's");
  const auto [dtype, shape] = take_header(rest);
  if (dtype != expected || shape != declared.shape) {
    refuse("the program needs {}{}, but the file holds {}{}: it is another model's",
           name_of(expected), declared.shape, name_of(dtype), shape);
  }
  uint64_t length = size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(length, size, &length))
      refuse("{} is not a shape", shape);
  }
  // Take the bytes before allocating, so that a header cannot ask for more than the file holds.
  const std::string_view elements = take_bytes(rest, length);
  if (dtype == DType::Bool && elements.find_first_not_of({"\0\1", 2}) != std::string_view::npos)
    refuse("it holds a bool that is neither 0 nor 1");
  Tensor tensor(dtype, shape);
  if (discards) {
    move_bytes(std::as_bytes(std::span(elements)), tensor.bytes().data());
  } else {
    std::ranges::copy(elements, tensor.elements<char>().begin());
  }
  return tensor;
}

}  // namespace

NamedTensors parse_parameters(std::string_view bytes, const std::vector<Endpoint>& parameters,
                              bool discards) {
  if (is_git_lfs_pointer(bytes)) refuse("this is a Git LFS pointer: fetch it with `git lfs pull`");
  // A pickle, as Paddle writes it, starts with this byte.
  if (bytes.starts_with('\x80'))
    refuse("this is a pickle, as paddle.save writes: braze reads what paddle.jit.save writes");

  std::map<std::string, const Type*> sorted;
  for (const Endpoint& parameter : parameters) {
    if (parameter.is_saved) sorted.emplace(parameter.name, &parameter.type);
  }
  NamedTensors tensors;
  for (const auto& entry : sorted) {
    const std::string place =
        fmt::format("parameter '{}' ({} of {})", entry.first, tensors.size() + 1, sorted.size());
    tensors[entry.first] =
        within(place, [&] { return take_tensor(bytes, *entry.second, discards); });
  }
  if (!bytes.empty()) {
    refuse("{} bytes are left after the program's {} parameters: the file is another model's",
           bytes.size(), tensors.size());
  }
  return tensors;
}

}  // namespace braze::paddle
