#include "frontend/importers/onnx/tensor_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/moving_bytes.h"

namespace braze::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian elements");

struct DataType {
  std::string_view name;
  std::optional<DType> dtype = std::nullopt;
};

/// In the order of `TensorProto.DataType`.
constexpr DataType kDataTypes[] = {
    {"undefined"},
    {"float", DType::F32},
    {"uint8", DType::U8},
    {"int8", DType::I8},
    {"uint16", DType::U16},
    {"int16", DType::I16},
    {"int32", DType::I32},
    {"int64", DType::I64},
    {"string"},
    {"bool", DType::Bool},
    {"float16", DType::F16},
    {"double", DType::F64},
    {"uint32", DType::U32},
    {"uint64", DType::U64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::BF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

std::string type_of(const TensorProto& proto) {
  return fmt::format("{}[{}]", name_of(dtype_of(proto.data_type)), fmt::join(proto.dims, ", "));
}

size_t byte_count(const TensorProto& proto) {
  int64_t bytes = size_of(dtype_of(proto.data_type));
  for (int64_t size : proto.dims) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      refuse("{} is not a possible shape", type_of(proto));
    }
  }
  return static_cast<size_t>(bytes);
}

Tensor allocate(const TensorProto& proto, size_t given_bytes) {
  if (given_bytes != byte_count(proto)) {
    refuse("{} needs {} bytes, but has {}", type_of(proto), byte_count(proto), given_bytes);
  }
  return {dtype_of(proto.data_type), proto.dims};
}

Tensor from_typed_fields(const TensorProto& proto) {
  const DType dtype = dtype_of(proto.data_type);
  const auto width = static_cast<size_t>(size_of(dtype));
  const size_t needed = byte_count(proto) / width;
  size_t count = 0;
  for_each_typed_value(proto, [&](uint64_t) { ++count; });
  if (count != needed) refuse("{} needs {} values, but has {}", type_of(proto), needed, count);

  // Narrow integers and the bits of halves are the low bytes of a wider field.
  Tensor tensor(dtype, proto.dims);
  std::byte* next = tensor.bytes().data();
  for_each_typed_value(proto, [&](uint64_t bits) {
    std::memcpy(next, &bits, width);
    next += width;
  });
  return tensor;
}

std::optional<size_t> external_number(const TensorProto& proto, std::string_view key) {
  const auto entry = proto.external_data.find(key);
  if (entry == proto.external_data.end()) return std::nullopt;
  const std::string_view text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("the {} '{}' is not a number of bytes", key, text);
  }
  return number;
}

/// Ignoring a misspelt "offset" would read the wrong bytes.
void check_keys_are_known(const TensorProto& proto) {
  constexpr std::string_view kKeys[] = {"location", "offset", "length", "checksum", "basepath"};
  for (const auto& [key, value] : proto.external_data) {
    if (std::ranges::find(kKeys, key) == std::end(kKeys)) {
      refuse("its external data has the key {:?}, which is none of {}", key,
             fmt::join(kKeys, ", "));
    }
  }
}

}  // namespace

std::string_view type_name(int64_t data_type) {
  return kDataTypes[data_type >= 0 && data_type < std::ssize(kDataTypes) ? data_type : 0].name;
}

DType dtype_of(int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(kDataTypes)) {
    refuse("element type {} is unknown", data_type);
  }
  const auto& [name, dtype] = kDataTypes[data_type];
  if (!dtype) refuse("element type {} is not supported", name);
  return *dtype;
}

Tensor TensorReader::read(const TensorProto& proto) const {
  Tensor tensor = proto.is_external ? read_external(proto)
                  : proto.raw_data  ? read_raw(proto, *proto.raw_data)
                                    : from_typed_fields(proto);
  // Kernels rely on true being exactly 1.
  if (tensor.dtype() == DType::Bool) {
    for (uint8_t& element : tensor.elements<uint8_t>()) element = element != 0 ? 1 : 0;
  }
  return tensor;
}

Tensor TensorReader::read_raw(const TensorProto& proto, std::string_view data) const {
  if (const auto found = moved_.find(data.data()); found != moved_.end()) return found->second;
  Tensor tensor = allocate(proto, data.size());
  if (files_ == nullptr || data.empty()) {
    std::ranges::copy(data, tensor.elements<char>().begin());
    return tensor;
  }
  move_bytes(std::as_bytes(std::span(data)), tensor.bytes().data());
  return moved_[data.data()] = tensor;
}

Tensor TensorReader::read_codes(TensorProto proto, const NarrowType& type) const {
  constexpr int kUint8 = 2;
  const std::vector<int64_t> shape = proto.dims;
  proto.data_type = kUint8;
  const auto count = static_cast<int64_t>(byte_count(proto));
  const int fields = 8 / type.bits;
  proto.dims = {count / fields + (count % fields != 0 ? 1 : 0)};
  return unpacked(read(proto), type.bits, type.code_type(), shape);
}

Tensor TensorReader::read_external(const TensorProto& proto) const {
  check_keys_are_known(proto);
  const auto entry = proto.external_data.find("location");
  if (entry == proto.external_data.end()) refuse("its external data has no location");
  const std::string_view location = entry->second;
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    refuse("its external data's location {:?} is not a file name", location);
  }

  return within(fmt::format("external data '{}'", location), [&] {
    if (files_ == nullptr)
      refuse("a model given as bytes has no folder to find it in: pass the file's path");
    const SourceFile file = files_->open_beside(location);
    if (is_git_lfs_pointer(file.head()))
      refuse("this is a Git LFS pointer: fetch it with `git lfs pull`");

    const size_t offset = external_number(proto, "offset").value_or(0);
    // Some writers give 0 for a length that the shape implies.
    const size_t given = external_number(proto, "length").value_or(0);
    const size_t length = given > 0 ? given : byte_count(proto);
    if (offset > file.size() || length > file.size() - offset) {
      refuse("the file is too short: it has {} bytes, and {} are needed at offset {}", file.size(),
             length, offset);
    }
    const Tensor tensor = allocate(proto, length);
    files_->read(file, offset, tensor.bytes());
    return tensor;
  });
}

}  // namespace braze::onnx
