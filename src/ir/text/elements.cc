#include "ir/text/elements.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::text {
namespace {

template <typename T, typename... Base>
std::optional<T> parse_whole(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return end == text.end() && error == std::errc() ? std::optional(value) : std::nullopt;
}

std::byte* address_of(const Tensor& tensor, int64_t position) {
  return &tensor.bytes()[position * size_of(tensor.dtype())];
}

bool read_bits(std::string_view digits, const Tensor& tensor, int64_t position) {
  const size_t width = size_of(tensor.dtype());
  const auto bits = parse_whole<uint64_t>(digits, 16);
  if (!bits || digits.size() > 2 * width) return false;
  std::memcpy(address_of(tensor, position), &*bits, width);
  return true;
}

template <typename T>
bool read_real(std::string_view text, Tensor& tensor, int64_t position) {
  const auto value = parse_whole<T>(text);
  if (value) tensor.set_real(position, *value);
  return value.has_value();
}

template <typename T>
bool read_integer(std::string_view text, Tensor& tensor, int64_t position) {
  const auto value = parse_whole<T>(text);
  if (!value) return false;
  tensor.set_integer(position, static_cast<int64_t>(*value));
  return static_cast<T>(tensor.integer(position)) == *value;
}

bool read(std::string_view text, Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::U64) return read_integer<uint64_t>(text, tensor, position);
  if (!is_float(dtype)) return read_integer<int64_t>(text, tensor, position);
  if (text.starts_with("0x")) return read_bits(text.substr(2), tensor, position);
  return dtype == DType::F64 ? read_real<double>(text, tensor, position)
                             : read_real<float>(text, tensor, position);
}

}  // namespace

std::string element_text(const Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::U64) return std::to_string(static_cast<uint64_t>(tensor.integer(position)));
  if (!is_float(dtype)) return std::to_string(tensor.integer(position));
  const double value = tensor.real(position);
  if (std::isnan(value)) {
    uint64_t bits = 0;
    std::memcpy(&bits, address_of(tensor, position), size_of(dtype));
    return fmt::format("{:#x}", bits);
  }
  return dtype == DType::F64 ? fmt::format("{}", value)
                             : fmt::format("{}", static_cast<float>(value));
}

void read_element(std::string_view text, Tensor& tensor, int64_t position) {
  if (!read(text, tensor, position))
    refuse("{:.40} is not a value of {}", text, name_of(tensor.dtype()));
}

}  // namespace braze::text
