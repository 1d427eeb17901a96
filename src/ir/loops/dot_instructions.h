#pragma once

// The instructions with which a CPU multiplies narrow numbers. In each 32-bit lane, one adds the
// products of `group` pairs of elements to a sum. A lane's elements of one operand are a *word*,
// which has the first in its lowest bits.
//
// A product of words has the shape of a float32 product whose depth is `group` times shorter. So it
// takes the same register tiles, panels and packing.

#include <array>
#include <span>
#include <string_view>

#include "ir/graph/graph.h"
#include "ir/kernel/expr.h"

namespace braze {

/// What an instruction needs of its right elements, so that its 16-bit sums never saturate.
enum class RightRange : uint8_t {
  Any,
  SevenBits,  ///< From -64 to 64, as onnxruntime's `reduce_range` makes them.
  Nibble,     ///< From 0 to 15.
};

struct DotInstruction {
  std::string_view name;
  /// A CPU has the instruction if it has either of these features.
  std::array<std::string_view, 2> features;
  DType left;
  DType right;
  DType sum;
  int group;
  RightRange range = RightRange::Any;
};

/// Where several fit, the earliest is the fastest.
std::span<const DotInstruction> dot_instructions();

/// The unsigned type of a word of `group` elements.
DType word_type(DType element, int group);

/// The sum of the products of the elements of two words.
Expr dot_of_words(const DotInstruction& instruction, const Expr& left, const Expr& right);
/// The instruction of an expression that `dot_of_words` made.
inline const DotInstruction& instruction_of(const Expr& dot) {
  return dot_instructions()[dot->number];
}

/// Whether `id` is a view of int8 weights within `RightRange::SevenBits`.
bool has_seven_bits(const Graph& graph, NodeId id);

/// Whether `x` is a byte that a mask keeps below 16.
bool is_nibble(const Expr& x);

/// Whether `instruction` computes the product `term`, of two widened elements, exactly.
bool computes(const DotInstruction& instruction, const Expr& term);

}  // namespace braze
