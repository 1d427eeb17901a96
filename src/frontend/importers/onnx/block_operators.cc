// The operators of com.microsoft whose weights have 2, 4 or 8 bits, and a scale for each block.

#include <limits>

#include "frontend/builder/private_primitives.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/onnx/quantization.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// The `accuracy_level` that allows 8-bit activations.
constexpr int kInt8Accuracy = 4;
/// The activations that share a scale, at most.
constexpr int64_t kLongestRun = 32;

int bits_of(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("attribute 'bits' must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

/// `x`, which is `what`, in a shape of as many elements.
Value reshaped(const Value& x, const Shape& shape, std::string_view what) {
  if (!Builder::of(x).facts().assume_equal(product(x.shape()), product(shape)))
    refuse("{} must have {} elements, not {}", what, to_string(shape), to_string(x.shape()));
  return reshape(x, shape);
}

/// The zero points of `shape`, from bytes that pack its last axis.
Value packed_zeros(const Value& given, int bits, Shape shape) {
  const int last = static_cast<int>(shape.size()) - 1;
  const Index count = std::exchange(shape[last], ceil_div(shape[last] * bits, 8));
  const Value bytes = reshaped(given, shape, "the packed zero points");
  const Node constant = Builder::of(given).node(given);
  shape[last] = shape[last] * (8 / bits);
  // A kernel finds whole bytes more quickly, and they are a small part of the weights.
  const Value all = constant.op == Op::Constant
                        ? Builder::of(given).constant(unpacked(constant.tensor, bits, DType::U8,
                                                               {constant.tensor.size() * 8 / bits}))
                        : fields_of(bytes, bits, last + 1);
  return slice(reshape(all, shape), last, 0, count);
}

/// The input `position` as float32. A model whose weights were halves has scales that halves hold
/// exactly, and a decoder then streams a tenth fewer bytes if they are stored so.
Value scales_of(Call& call, int position) {
  Value given = call.input(position);
  const Node node = call.builder().node(given);
  if (node.op != Op::Constant || node.dtype != DType::F32) return cast(given, DType::F32);
  for (const DType half : {DType::BF16, DType::F16}) {
    Tensor narrow(half, node.tensor.shape());
    int64_t i = 0;
    for (const float scale : node.tensor.elements<float>()) {
      narrow.set_real(i, scale);
      if (narrow.real(i) != scale) break;
      ++i;
    }
    if (i == narrow.size()) return cast(call.builder().constant(narrow), DType::F32);
  }
  return given;
}

/// `x`, rounded to 8 bits with one scale for all of its last two axes.
Value through_int8(const Value& x) {
  const Value scale = reduce_max(abs(x), {-2, -1}) / INT8_MAX;
  const Value inverse = where(less(scale, std::numeric_limits<float>::min()), 0, 1 / scale);
  return cast(cast(round(x * inverse), DType::I8), DType::F32) * scale;
}

/// The depth is walked as [block, run within the block, field of a byte, byte of the run]. The same
/// field of neighbouring bytes is then one mask away from a word.
Value matmul_nbits(Call& call) {
  const int64_t depth = positive_attribute(call, "K");
  const int64_t columns = positive_attribute(call, "N");
  const int64_t block = positive_attribute(call, "block_size");
  const int bits = bits_of(call);
  const int fields = 8 / bits;
  if (block % fields != 0)
    refuse("attribute 'block_size' is {}, which does not fill whole bytes", block);
  const int64_t accuracy = call.integer("accuracy_level", 0);
  if (accuracy < 0 || accuracy > kInt8Accuracy) refuse("there is no accuracy_level {}", accuracy);
  if (call.integer("weight_prepacked", 0) != 0)
    refuse("the weights are packed for another runtime");
  const int64_t blocks = (depth + block - 1) / block;
  const int64_t run = block % kLongestRun == 0 ? kLongestRun : block;

  const Value a = call.input(0);
  if (!is_float(a.dtype()) || a.rank() == 0 ||
      !call.builder().facts().assume_equal(a.dim(-1), depth))
    refuse("input 0 must be floats whose last axis has K = {}, not {}", depth, type_of(a));
  if (call.input(1).dtype() != DType::U8)
    refuse("the weights must be uint8, not {}", name_of(call.input(1).dtype()));
  const Value bytes =
      reshaped(call.input(1), {columns, blocks, block / run, run / fields}, "the weights");
  const Value codes = fields_of(bytes, bits, 3);

  const auto for_each_weight = [&](const Value& of_blocks) {
    const Value wide = cast(of_blocks, DType::F32);
    const auto groups = call.optional_input(4);
    if (!groups) return append_axes(wide, 3);
    const Value ids = pad(reshape(*groups, {product(groups->shape())}), 0, 0,
                          blocks * block - product(groups->shape()));
    return swap_axes(reshape(take(wide, from_front_only(ids), 1),
                             {columns, blocks, block / run, run / fields, fields}),
                     3, 4);
  };
  const Shape of_blocks = {columns, blocks};
  Operand zero = 1 << (bits - 1);
  if (const auto given = call.optional_input(3)) {
    zero = for_each_weight(given->dtype() == DType::U8
                               ? packed_zeros(*given, bits, of_blocks)
                               : reshaped(*given, of_blocks, "the zero points"));
  }
  const Value scale = for_each_weight(reshaped(scales_of(call, 2), of_blocks, "the scales"));
  const Value weights = move_axis((cast(codes, DType::F32) - zero) * scale, 0, 4);

  const int last = a.rank() - 1;
  const Value whole = blocks * block == depth ? a : pad(a, last, 0, blocks * block - depth);
  const Value runs = swap_axes(
      reshape_axes(whole, last, last + 1, {blocks, block / run, run / fields, fields}), -2, -1);
  Value y = accuracy == kInt8Accuracy ? contract(through_int8(cast(runs, DType::F32)), weights, 4)
                                      : widen(contract(runs, cast(weights, a.dtype()), 4));
  if (const auto bias = call.optional_input(5))
    y = y + cast(reshaped(*bias, {columns}, "the bias"), y.dtype());
  return cast(y, a.dtype());
}

Value gather_block_quantized(Call& call) {
  const int bits = bits_of(call);
  const int64_t block = positive_attribute(call, "block_size", 128);
  const Value data = call.input(0);
  const int axis = normalize_axis(call.integer("quantize_axis", 1), data.rank());
  const bool is_packed = call.narrow_type(0) == nullptr;
  if (is_packed && (data.dtype() != DType::U8 || axis != data.rank() - 1))
    refuse("the data must have 4 bits, or be uint8 and quantised along its last axis");
  const Value codes = is_packed ? merge_axes(fields_of(data, bits, axis + 1), axis, axis + 2)
                                : call.numbers_of(0, axis);
  const Value scales = call.input(2);
  const auto spread = [&](const Value& x) {
    return spread_blocks(codes, cast(x, DType::F32), axis, block);
  };
  const Value scale = spread(scales_of(call, 2));
  Operand zero = is_packed ? 1 << (bits - 1) : 0;
  if (const auto given = call.optional_input(3))
    zero = spread(is_packed ? packed_zeros(*given, bits, scales.shape()) : call.numbers_of(3));
  const Value table = cast((cast(codes, DType::F32) - zero) * scale, scales.dtype());
  return take(table, call.input(1), normalize_axis(call.integer("gather_axis", 0), data.rank()));
}

constexpr Operator kOperators[] = {
    {"GatherBlockQuantized", gather_block_quantized},
    {"MatMulNBits", matmul_nbits},
};

}  // namespace

std::span<const Operator> block_operators() { return kOperators; }

}  // namespace braze::onnx
