#pragma once

// ONNX's integers of 2 and 4 bits, and its floats of 4 and 8. They are only for storage, so they
// are no dtypes. A tensor of such a type is a Value of bytes, its *codes*, and `Scope` remembers
// the type. An integer's code is its value. A float's code is its bits, or a float32 if the model
// computed it.
//
// A graph's input or output of such a type is a uint8 tensor, as an array of ml_dtypes is in
// memory. Each byte has one element in its low bits. Its other bits are ignored, or are written as
// 0.

#include <string_view>

#include "braze/ops.h"
#include "support/dtypes.h"

namespace braze::onnx {

struct NarrowType {
  std::string_view name;
  /// Its `TensorProto.DataType`.
  int number;
  int bits;
  NumberKind kind;
  /// For a float. Codes beyond `largest` are NaN, but for an infinity.
  int fraction_bits = 0;
  int bias = 0;
  double largest = 0;
  bool has_infinity = false;
  /// Whether the code of -0 means NaN.
  bool has_one_zero = false;

  [[nodiscard]] DType code_type() const {
    return kind == NumberKind::Signed ? DType::I8 : DType::U8;
  }
};

/// Null for any other `TensorProto.DataType`.
const NarrowType* find_narrow_type(int64_t number);

/// The fields of `bits` bits in `packed`, lowest first, as a tensor of `dtype` and `shape`.
Tensor unpacked(const Tensor& packed, int bits, DType dtype, std::vector<int64_t> shape);

/// The fields of `bits` bits in each of the uint8 `bytes`, lowest first, along a new axis `axis`.
Value fields_of(const Value& bytes, int bits, int axis);

/// The numbers that `codes` stand for: bytes, or float32. A large constant stays packed in memory,
/// with neighbours along `axis` in one byte.
Value decoded(const Value& codes, const NarrowType& type, int axis);

/// The nearest value of the float `type`, as float32. Beyond the type's range, it is the largest
/// value if `saturates`, and otherwise infinite or NaN.
Value rounded_to(const NarrowType& type, const Value& x, bool saturates);

/// The codes that Cast gives. `rounding` is "up", "down" or "nearest", and concerns only
/// float8e8m0.
Value converted_to(const NarrowType& type, const Value& x, bool saturates,
                   std::string_view rounding);

/// The codes of the elements whose bits are the low ones of the uint8 `bytes`; and the reverse.
Value codes_from_bytes(const Value& bytes, const NarrowType& type);
Value bytes_from_codes(const Value& codes, const NarrowType& type);

}  // namespace braze::onnx
