#include "cli/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/limits.h"

namespace braze {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

/// As NumPy's "f4", without the byte order.
std::string type_code(const DTypeInfo& type) {
  return fmt::format("{}{}", type.numpy_kind, type.bytes());
}

struct Header {
  DType dtype = DType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    expect("{");
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    while (!accept("}")) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) malformed();
      expect(":");
      if (key == "descr") parse_type();
      if (key == "fortran_order") parse_order();
      if (key == "shape") parse_shape();
      accept(",");
    }
    if (!missing.empty()) malformed();
    return header_;
  }

 private:
  void parse_type() {
    if (accept("[")) refuse("structured dtypes are not supported");
    const std::string_view type = quoted();
    header_.big_endian = type.starts_with('>');
    const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto found = find_dtype([&](const DTypeInfo& row) { return type_code(row) == code; });
    if (!found) {
      refuse("expected bools, integers or floats of at most 64 bits, got dtype '{}'", type);
    }
    header_.dtype = *found;
  }

  void parse_order() {
    header_.fortran_order = accept("True");
    if (!header_.fortran_order) expect("False");
  }

  void parse_shape() {
    expect("(");
    while (!accept(")")) {
      int64_t size = -1;
      rest_ = {std::from_chars(rest_.begin(), rest_.end(), size).ptr, rest_.end()};
      if (size < 0) malformed();
      if (header_.shape.size() == kMostAxes) refuse("it has more than {} axes", kMostAxes);
      header_.shape.push_back(size);
      // Python 2 wrote long integers with this suffix.
      accept("L");
      accept(",");
    }
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) malformed();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  /// Skips white space, and then `token` if it is next.
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  [[noreturn]] static void malformed() { refuse("its header is malformed"); }

  std::string_view rest_;
  Header header_;
};

/// Removes the header from the front of `bytes`.
Header take_header(std::string_view& bytes) {
  auto take = [&](size_t count) {
    if (bytes.size() < count) refuse("its header is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (!is_npy(bytes)) refuse("not in NumPy's .npy format");
  take(kMagic.size());
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) refuse("expected .npy version 1 to 3, got {}", version);
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(length)).parse();
}

int64_t expected_bytes(const Header& header) {
  int64_t bytes = size_of(header.dtype);
  for (const int64_t size : header.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) refuse("its shape overflows 64 bits");
  }
  return bytes;
}

/// Where the element at a row-major `position` lies when the first axis varies fastest.
int64_t fortran_position(const std::vector<int64_t>& shape, int64_t position) {
  int64_t result = 0;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    result = result * *size + position % *size;
    position /= *size;
  }
  return result;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor decode_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  if (expected_bytes(header) != std::ssize(bytes)) {
    refuse("expected {} bytes for {}[{}], got {}", expected_bytes(header), name_of(header.dtype),
           fmt::join(header.shape, ", "), bytes.size());
  }

  Tensor tensor(header.dtype, header.shape);
  const std::span<char> data = tensor.elements<char>();
  const int width = size_of(header.dtype);
  if (header.fortran_order) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      std::memcpy(&data[i * width], &bytes[fortran_position(header.shape, i) * width], width);
    }
  } else {
    std::ranges::copy(bytes, data.begin());
  }
  if (header.big_endian) {
    for (int64_t i = 0; i < tensor.size(); ++i)
      std::ranges::reverse(data.subspan(i * width, width));
  }
  // NumPy reads any nonzero byte as true; kernels expect 1.
  if (header.dtype == DType::Bool) {
    for (char& byte : data) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   type_code(info(tensor.dtype())), fmt::join(tensor.shape(), ", "),
                                   tensor.shape().size() == 1 ? "," : "");
  // Spaces and a newline end the header, so that the elements start at a multiple of 64 bytes.
  constexpr size_t kPreambleBytes = kMagic.size() + 4;
  header.append(63 - (kPreambleBytes + header.size()) % 64, ' ').push_back('\n');

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  const std::span<const char> data = tensor.elements<char>();
  bytes.append(data.begin(), data.end());
  return bytes;
}

}  // namespace braze
