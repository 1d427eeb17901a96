#pragma once

// ONNX's integers of 2 and 4 bits, and its floats of 4 and 8. They are only for storage, so they
// are no dtypes. A tensor of such a type is a Value of bytes, its *codes*, and `Scope` remembers
// the type. An integer's code is its value. A float's code is its bits, or a float32 if the model
// computed it.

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

}  // namespace braze::onnx
