// Operators that read or write the bits of their elements.

#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/bit_patterns.h"
#include "frontend/ops/gguf.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/packing.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

Value bit_cast_to(Call& call) {
  const int64_t number = call.integer("to");
  const NarrowType* from = call.narrow_type(0);
  const NarrowType* to = call.narrow_result = find_narrow_type(number);
  const Value x = from != nullptr ? bytes_from_codes(call.input(0), *from) : call.input(0);
  const DType dtype = to != nullptr ? DType::U8 : dtype_of(number);
  const int given = from != nullptr ? from->bits : 8 * size_of(x.dtype());
  const int wanted = to != nullptr ? to->bits : 8 * size_of(dtype);
  if (given != wanted) refuse("cannot read elements of {} bits as elements of {}", given, wanted);
  return to != nullptr ? codes_from_bytes(bit_cast(x, dtype), *to) : bit_cast(x, dtype);
}

Packing packing_of(Call& call) {
  const auto* bits = call.find<int64_t>("bits");
  const bool has_groups =
      call.find<int64_t>("radix") != nullptr || call.find<int64_t>("group_size") != nullptr;
  if (has_groups == (bits != nullptr))
    refuse("it needs either 'bits', or 'radix' and 'group_size'");
  if (has_groups) return {call.integer("radix"), call.integer("group_size")};
  if (*bits < 1 || *bits > 8) refuse("attribute 'bits' must be from 1 to 8, not {}", *bits);
  return {int64_t{1} << *bits, 1};
}

/// Applies `formula`, which works along the last axis, along the node's axis of input 0.
Value along_its_axis(Call& call, const std::function<Value(const Value&)>& formula) {
  const Value x = call.input(0);
  const int axis = call.axis(x.rank(), -1);
  return move_axis(formula(move_axis(x, axis, x.rank() - 1)), x.rank() - 1, axis);
}

Value pack(Call& call) {
  const Packing how = packing_of(call);
  const DType dtype = call.dtype("output_type").value_or(DType::U8);
  return along_its_axis(call, [&](const Value& x) { return pack_codes(x, how, dtype); });
}

Value unpack(Call& call) {
  const Packing how = packing_of(call);
  const Index count = size_input(call, 1);
  return along_its_axis(call, [&](const Value& x) { return unpack_codes(x, how, count); });
}

Value dequantize_packed(Call& call) {
  constexpr std::string_view kPrefix = "gguf:";
  const auto name = required_attribute<std::string_view>(call, "format");
  const GgufFormat* format =
      name.starts_with(kPrefix) ? find_gguf_format(name.substr(kPrefix.size())) : nullptr;
  if (format == nullptr) refuse("the format '{}' is not supported", name);

  const auto& sizes = required_attribute<std::vector<int64_t>>(call, "shape");
  const Shape shape(sizes.begin(), sizes.end());
  if (sizes.empty() || std::ranges::min(sizes) < 0 || sizes.back() % format->elements != 0)
    refuse("the shape {} does not have rows of blocks of {}", to_string(shape), format->elements);
  const Index blocks = product(shape) / format->elements;
  const Value x = call.input(0);
  if (x.dtype() != DType::U8) refuse("the packed data must be uint8, not {}", name_of(x.dtype()));
  require_shape(x, {blocks * format->bytes}, "the packed data");
  const DType dtype = call.dtype("output_dtype").value_or(DType::F32);
  if (!is_float(dtype)) refuse("it gives floats, not {}", name_of(dtype));
  return cast(reshape(format->decode(reshape(x, {blocks, format->bytes})), shape), dtype);
}

constexpr Operator kOperators[] = {
    {"BitCast", bit_cast_to},
    {"DequantizePacked", dequantize_packed},
    {"Pack", pack},
    {"Unpack", unpack},
};

}  // namespace

std::span<const Operator> bit_operators() { return kOperators; }

}  // namespace braze::onnx
