#include "ir/dtype.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "braze/error.h"

namespace braze {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Integers, WrapToTheirWidth) {
  EXPECT_EQ(wrap_to(DType::I8, 128), -128);
  EXPECT_EQ(wrap_to(DType::U8, -1), 255);
  EXPECT_EQ(wrap_to(DType::I32, 0x1'8000'0001), -0x7fff'ffff);
  EXPECT_EQ(wrap_to(DType::U64, -1), -1);
  EXPECT_EQ(wrap_to(DType::Bool, 256), 1);
}

TEST(Integers, KnowTheirEnds) {
  EXPECT_EQ(lowest_integer(DType::I16), -32768);
  EXPECT_EQ(highest_integer(DType::I16), 32767);
  EXPECT_EQ(lowest_integer(DType::U32), 0);
  EXPECT_EQ(highest_integer(DType::U32), 0xffff'ffff);
  EXPECT_EQ(highest_integer(DType::I64), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(highest_integer(DType::U64), -1);
  EXPECT_EQ(highest_integer(DType::Bool), 1);
}

TEST(Halves, HaveTheStandardEncodings) {
  EXPECT_EQ(decode_half(DType::F16, 0x3c00), 1);
  EXPECT_EQ(decode_half(DType::F16, 0xfbff), -65504);
  EXPECT_EQ(decode_half(DType::F16, 0x0001), 0x1p-24);
  EXPECT_EQ(decode_half(DType::F16, 0x7c00), kInfinity);
  EXPECT_EQ(decode_half(DType::BF16, 0xc049), -3.140625);
}

TEST(Halves, AllSurviveARoundTrip) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (int bits = 0; bits <= 0xffff; ++bits) {
      const float value = decode_half(dtype, bits);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(round_to(dtype, value)));
      } else {
        ASSERT_EQ(encode_half(dtype, value), bits);
      }
    }
  }
}

TEST(Halves, RoundToTheNearestAndTiesToEven) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (int bits = 0; std::isfinite(decode_half(dtype, bits + 1)); ++bits) {
      const float below = decode_half(dtype, bits), above = decode_half(dtype, bits + 1);
      const float tie = below + (above - below) / 2;
      ASSERT_EQ(encode_half(dtype, std::nextafter(tie, below)), bits);
      ASSERT_EQ(encode_half(dtype, tie), bits + bits % 2);
      ASSERT_EQ(encode_half(dtype, std::nextafter(tie, above)), bits + 1);
    }
  }
}

TEST(Halves, OverflowToInfinity) {
  EXPECT_EQ(round_to(DType::F16, 65519), 65504);
  EXPECT_EQ(round_to(DType::F16, 65520), kInfinity);
  EXPECT_EQ(round_to(DType::BF16, -std::numeric_limits<float>::max()), -kInfinity);
}

TEST(Tensor, StartsAsAlignedZeros) {
  const Tensor tensor(DType::I16, {3, 5});
  EXPECT_EQ(tensor.bytes().size(), 30U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % 64, 0U);
  EXPECT_THAT(std::vector(tensor.bytes().begin(), tensor.bytes().end()), Each(std::byte{0}));
  EXPECT_EQ(Tensor(DType::F32, {}).size(), 1);
  EXPECT_EQ(Tensor(DType::F32, {4, 0}).size(), 0);
}

TEST(Tensor, ConvertsElementsAsACastDoes) {
  const auto stored = [](DType dtype, double value) {
    Tensor tensor(dtype, {});
    tensor.set_real(0, value);
    return tensor.real(0);
  };
  EXPECT_EQ(stored(DType::I32, -2.9), -2);
  EXPECT_EQ(stored(DType::U64, 0x1.8p63), 0x1.8p63);
  EXPECT_EQ(stored(DType::Bool, 0.25), 1);
  EXPECT_EQ(stored(DType::BF16, 257), 256);
}

TEST(Tensor, RefusesImpossibleShapes) {
  const auto allocating = [](const std::vector<int64_t>& shape) {
    return [=] { return Tensor(DType::F32, shape); };
  };
  constexpr int64_t kHuge = int64_t{1} << 58;
  EXPECT_THAT(allocating({2, -1}),
              ThrowsMessage<Error>(HasSubstr("negative size: float32[2, -1]")));
  EXPECT_THAT(allocating({kHuge, 64}), ThrowsMessage<Error>(HasSubstr("overflows")));
  EXPECT_THAT(allocating({kHuge}), ThrowsMessage<Error>(HasSubstr("out of memory")));
}

}  // namespace
}  // namespace braze
