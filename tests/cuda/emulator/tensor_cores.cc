#include "tensor_cores.h"

#include <bit>
#include <map>
#include <ranges>
#include <string>

#include "ir/dtype.h"

namespace braze::emulator {
namespace {

/// Element `index` of what thread `lane` offered, for elements of `bits` bits.
uint32_t field(const Offers& offers, unsigned lane, unsigned index, unsigned bits) {
  require(offers[lane].has_value(), CUDA_ERROR_LAUNCH_FAILED,
          "runs a matrix instruction in part of a warp");
  return (*offers[lane])[index * bits / 64] >> (index * bits % 64) & ((uint64_t{1} << bits) - 1);
}

struct Format {
  unsigned bits;
  double (*decode)(uint32_t);
};

struct Operands {
  Format a;
  Format b;
  bool has_integer_sums;
};

/// Reads a name such as m16n8k16.row.col.f32.f16.f16.f32.
Operands parse(std::string_view name) {
  static const std::map<std::string, Format> formats = {
      {"f16", {16, [](uint32_t x) -> double { return decode_half(DType::F16, x); }}},
      {"bf16", {16, [](uint32_t x) -> double { return std::bit_cast<float>(x << 16); }}},
      {"tf32", {32, [](uint32_t x) -> double { return std::bit_cast<float>(x >> 13 << 13); }}},
      {"s8", {8, [](uint32_t x) -> double { return static_cast<int8_t>(x); }}},
      {"u8", {8, [](uint32_t x) -> double { return x; }}},
  };
  std::vector<std::string> words;
  for (const auto word : std::views::split(name, '.')) words.emplace_back(word.begin(), word.end());
  const Operands found = {formats.at(words.at(4)), formats.at(words.at(5)), words[3] == "s32"};
  require(words[0] == fmt::format("m16n8k{}", 256 / found.a.bits), CUDA_ERROR_NOT_SUPPORTED,
          "multiplies matrices of a shape that is not emulated");
  return found;
}

}  // namespace

void distribute_lines(const Offers& lines, unsigned lane, bool transposes, unsigned* registers) {
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](unsigned row, unsigned column) {
      if (transposes) std::swap(row, column);
      return field(lines, 8 * matrix + row, column, 16);
    };
    registers[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

void multiply_fragments(std::string_view name, const Offers& registers, unsigned lane, void* sums) {
  // A kernel names one instruction many times over, and only one kernel runs at a time.
  static std::pair<std::string, Operands> last;
  if (last.first != name) last = {std::string(name), parse(name)};
  const auto& [a, b, has_integer_sums] = last.second;
  const unsigned packed = 32 / a.bits;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + i / 2 * 8;
    const unsigned column = lane % 4 * 2 + i % 2;
    double sum = 0;
    for (unsigned k = 0; k < 8 * packed; ++k) {
      const unsigned thread = k / packed % 4;
      const unsigned half = k / packed / 4;
      const unsigned of_a = (2 * half + row / 8) * packed + k % packed;
      const unsigned of_b = (4 + half) * packed + k % packed;
      sum += a.decode(field(registers, row % 8 * 4 + thread, of_a, a.bits)) *
             b.decode(field(registers, column * 4 + thread, of_b, b.bits));
    }
    if (has_integer_sums) {
      static_cast<uint32_t*>(sums)[i] += static_cast<int32_t>(sum);
    } else {
      static_cast<float*>(sums)[i] = static_cast<float>(static_cast<float*>(sums)[i] + sum);
    }
  }
}

}  // namespace braze::emulator
