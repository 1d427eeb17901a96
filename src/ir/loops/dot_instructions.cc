#include "ir/loops/dot_instructions.h"

#include <algorithm>

namespace braze {

std::span<const DotInstruction> dot_instructions() {
  using enum DType;
  // Kernels refer to a row by its place, but stored schedules by its name.
  static constexpr std::array kTable = std::to_array<DotInstruction>({
      {"vpdpbusd.u8.s8", {"avx512vnni", "avxvnni"}, U8, I8, I32, 4},
      {"vpdpbusd.s8.u8", {"avx512vnni", "avxvnni"}, I8, U8, I32, 4},
      {"sdot", {"dotprod"}, I8, I8, I32, 4},
      {"pmaddubsw.s8.u4", {"sse4.2"}, I8, U8, I32, 4, RightRange::Nibble},
      {"pmaddubsw.u8.s7", {"sse4.2"}, U8, I8, I32, 4, RightRange::SevenBits},
      // The right bytes are widened in a register, so that weights stay narrow in memory.
      {"pmaddwd", {"sse4.2"}, I16, I8, I32, 2},
      {"vdpbf16ps", {"avx512bf16"}, BF16, BF16, F32, 2},
  });
  return kTable;
}

DType word_type(DType element, int group) {
  return size_of(element) * group == 2 ? DType::U16 : DType::U32;
}

Expr dot_of_words(const DotInstruction& instruction, const Expr& left, const Expr& right) {
  return Expr({.kind = ExprKind::Apply,
               .dtype = instruction.sum,
               .op = Op::Dot,
               .operands = {left, right},
               .number = &instruction - dot_instructions().data()});
}

bool has_seven_bits(const Graph& graph, NodeId id) {
  constexpr int kMost = 64;
  const Node& node = graph[skip_views(graph, id)];
  return node.op == Op::Constant && node.dtype == DType::I8 &&
         std::ranges::all_of(node.tensor.elements<int8_t>(),
                             [](int8_t x) { return x >= -kMost && x <= kMost; });
}

bool is_nibble(const Expr& x) {
  if (size_of(x->dtype) != 1) return false;
  if (x.is(Op::Cast)) return is_nibble(x[0]);
  return x.is(Op::And) && x[1]->kind == ExprKind::Literal && x[1]->number >= 0 && x[1]->number < 16;
}

bool computes(const DotInstruction& instruction, const Expr& term) {
  const auto widens = [](const Expr& x, DType from) {
    return x.is(Op::Cast) && x[0]->dtype == from;
  };
  return term.is(Op::Mul) && term->dtype == instruction.sum && widens(term[0], instruction.left) &&
         widens(term[1], instruction.right) &&
         (instruction.range != RightRange::Nibble || is_nibble(term[1][0])) &&
         (instruction.range != RightRange::SevenBits || term[1]->form == Form::SevenBits);
}

}  // namespace braze
