#include "frontend/ops/gguf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "frontend/builder/builder.h"
#include "frontend/ops/bit_patterns.h"
#include "frontend/ops/movement.h"

namespace braze {
namespace {

// Every value here is a matrix with a row for each block, `b`. Integers are int32.

Value bytes(const Value& b, int start, int count) {
  return cast(slice(b, 1, start, count), DType::I32);
}

Value signed_bytes(const Value& b, int start, int count) {
  return cast(cast(slice(b, 1, start, count), DType::I8), DType::I32);
}

Value half_at(const Value& b, int start) {
  const Value bits = cast(bytes(b, start, 1) | bytes(b, start + 1, 1) << 8, DType::U16);
  return cast(bit_cast(bits, DType::F16), DType::F32);
}

/// The fields of `bits` bits in `count` bytes. Each `run` of bytes gives the lowest field of every
/// byte, then the next field of every byte, and so on.
Value fields(const Value& b, int start, int count, int bits, int run) {
  const Value runs = reshape_axes(bytes(b, start, count), 1, 2, {count / run, 1, run});
  const Value shifts = append_axes(cast(Builder::of(b).iota(8 / bits) * bits, DType::I32), 1);
  return merge_axes(runs >> shifts & ((1 << bits) - 1), 1, 4);
}

Value real(const Value& x) { return cast(x, DType::F32); }

/// `steps * scales + offsets`, where each scale and offset serves an equal share of the steps.
Value scaled(const Value& steps, const Value& scales, const std::optional<Value>& offsets = {}) {
  const Value terms = real(grouped(steps, 1, scales.dim(1))) * append_axes(scales, 1);
  return merge_axes(offsets ? terms + append_axes(*offsets, 1) : terms, 1, 3);
}

/// `meaning(code)` for each of `codes`, which are below `count`.
Value looked_up(const Value& codes, int count, const std::function<double(int)>& meaning) {
  Tensor table(DType::F32, {count});
  for (int code = 0; code < count; ++code) table.set_real(code, meaning(code));
  return take(Builder::of(codes).constant(table), codes, 0);
}

Value nonlinear_steps(const Value& codes) {
  constexpr std::array kSteps = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
  return looked_up(codes, kSteps.size(), [&](int code) { return kSteps[code]; });
}

/// Twice the float4e2m1 that each code is.
Value float4_steps(const Value& codes) {
  const Value exponent = codes >> 1 & 3;
  const Value size = where(equal(exponent, 0), codes & 1, (codes & 1 | 2) << (exponent - 1));
  return where(less(codes, 8), size, -size);
}

Value five_bits(const Value& b, int start) {
  return fields(b, start + 4, 16, 4, 16) | fields(b, start, 4, 1, 1) << 4;
}

Value q4_0(const Value& b) { return scaled(fields(b, 2, 16, 4, 16) - 8, half_at(b, 0)); }
Value q4_1(const Value& b) { return scaled(fields(b, 4, 16, 4, 16), half_at(b, 0), half_at(b, 2)); }
Value q5_0(const Value& b) { return scaled(five_bits(b, 2) - 16, half_at(b, 0)); }
Value q5_1(const Value& b) { return scaled(five_bits(b, 4), half_at(b, 0), half_at(b, 2)); }
Value q8_0(const Value& b) { return scaled(signed_bytes(b, 2, 32), half_at(b, 0)); }
Value q8_1(const Value& b) { return scaled(signed_bytes(b, 4, 32), half_at(b, 0)); }
Value q1_0(const Value& b) { return scaled(2 * fields(b, 2, 16, 1, 1) - 1, half_at(b, 0)); }
Value q2_0(const Value& b) { return scaled(fields(b, 2, 16, 2, 1) - 1, half_at(b, 0)); }

Value q2_k(const Value& b) {
  const Value pairs = bytes(b, 0, 16);
  return scaled(fields(b, 16, 64, 2, 32), half_at(b, 80) * real(pairs & 15),
                -half_at(b, 82) * real(pairs >> 4));
}

Value q3_k(const Value& b) {
  const Value scales = (fields(b, 96, 8, 4, 8) | fields(b, 104, 4, 2, 4) << 4) - 32;
  const Value steps = (fields(b, 32, 64, 2, 32) | fields(b, 0, 32, 1, 32) << 2) - 4;
  return scaled(steps, half_at(b, 108) * real(scales));
}

/// For q4_k and q5_k, whose bytes 4 to 15 hold eight scales and eight offsets of 6 bits.
Value with_six_bit_scales(const Value& b, const Value& steps) {
  const auto six_bits = [&](int start, int shift) {
    const Value first = bytes(b, start, 4);
    return real(concat({first & 63, (bytes(b, 12, 4) >> shift & 15) | (first >> 6) << 4}, 1));
  };
  return scaled(steps, half_at(b, 0) * six_bits(4, 0), -half_at(b, 2) * six_bits(8, 4));
}

Value q4_k(const Value& b) { return with_six_bit_scales(b, fields(b, 16, 128, 4, 32)); }

Value q5_k(const Value& b) {
  return with_six_bit_scales(b, fields(b, 48, 128, 4, 32) | fields(b, 16, 32, 1, 32) << 4);
}

Value q6_k(const Value& b) {
  const Value steps = (fields(b, 0, 128, 4, 64) | fields(b, 128, 64, 2, 32) << 4) - 32;
  return scaled(steps, half_at(b, 208) * real(signed_bytes(b, 192, 16)));
}

Value q8_k(const Value& b) {
  Value bits = bytes(b, 0, 1);
  for (int i = 1; i < 4; ++i) bits = bits | bytes(b, i, 1) << 8 * i;
  return scaled(signed_bytes(b, 4, 256), bit_cast(bits, DType::F32));
}

Value iq4_nl(const Value& b) {
  return scaled(nonlinear_steps(fields(b, 2, 16, 4, 16)), half_at(b, 0));
}

Value iq4_xs(const Value& b) {
  const Value scales = (fields(b, 4, 4, 4, 1) | fields(b, 2, 2, 2, 1) << 4) - 32;
  return scaled(nonlinear_steps(fields(b, 8, 128, 4, 16)), half_at(b, 0) * real(scales));
}

/// Each byte is a fraction of 256, whose leading digits in base 3 are the steps.
Value tq1_0(const Value& b) {
  std::vector<Value> digits;
  for (const auto [start, count, places] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    for (int place = 0, power = 1; place < places; ++place, power *= 3)
      digits.push_back((bytes(b, start, count) * power & 255) * 3 >> 8);
  }
  return scaled(concat(digits, 1) - 1, half_at(b, 52));
}

Value tq2_0(const Value& b) { return scaled(fields(b, 0, 64, 2, 32) - 1, half_at(b, 64)); }

Value mxfp4(const Value& b) {
  const auto half_scale = [](int code) { return std::ldexp(0.5, code - 127); };
  return scaled(float4_steps(fields(b, 1, 16, 4, 16)), looked_up(bytes(b, 0, 1), 256, half_scale));
}

/// Its scales are float8e4m3fn without a sign, and the code for NaN means 0.
Value nvfp4(const Value& b) {
  const auto half_scale = [](int code) {
    const int exponent = code >> 3 & 15;
    const int significand = (code & 7) + (exponent > 0 ? 8 : 0);
    return code == 127 ? 0 : std::ldexp(significand, std::max(exponent, 1) - 11);
  };
  return scaled(float4_steps(fields(b, 4, 32, 4, 8)), looked_up(bytes(b, 0, 4), 256, half_scale));
}

constexpr GgufFormat kFormats[] = {
    {"q1_0", 128, 18, q1_0},      {"q2_0", 64, 18, q2_0},    {"q4_0", 32, 18, q4_0},
    {"q4_1", 32, 20, q4_1},       {"q5_0", 32, 22, q5_0},    {"q5_1", 32, 24, q5_1},
    {"q8_0", 32, 34, q8_0},       {"q8_1", 32, 36, q8_1},    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},     {"q4_k", 256, 144, q4_k},  {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},     {"q8_k", 256, 292, q8_k},  {"iq4_nl", 32, 18, iq4_nl},
    {"iq4_xs", 256, 136, iq4_xs}, {"tq1_0", 256, 54, tq1_0}, {"tq2_0", 256, 66, tq2_0},
    {"mxfp4", 32, 17, mxfp4},     {"nvfp4", 64, 36, nvfp4},
};

}  // namespace

const GgufFormat* find_gguf_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &GgufFormat::name);
  return found == std::end(kFormats) ? nullptr : found;
}

}  // namespace braze
