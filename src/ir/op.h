#pragma once

// The table of primitive ops, which graphs and kernels share.

#include <array>
#include <cstdint>
#include <string_view>

#include "braze/tensor.h"

namespace braze {

enum class OpKind : uint8_t {
  Source,       ///< Has no operands.
  Elementwise,  ///< Operands have the result's shape.
  View,         ///< Each element is one of its only operand's, found by position.
  Other,
  Host,  ///< No kernel computes it: it is a step of the code that launches kernels.
};

/// The dtypes that an elementwise op takes.
enum class Domain : uint8_t { Any, Number, Float, Integer, Bits };

// One row for each op: its name, text, kind, operand count (-1: any), domain, and rough cost in
// vector instructions. `braze/primitives.h` gives the semantics. Fma arises only in kernels. In a
// graph, Bitcast reads a float's bits as an integer, or the reverse. An integer power with a
// negative exponent is 0, unless the base is 1 or -1. Random is Threefry-2x32-20, of a uint64
// counter and key.
#define BRAZE_SOURCE_OPS(X)                  \
  X(Input, "input", Source, 0, Any, 0)       \
  X(Constant, "constant", Source, 0, Any, 0) \
  X(Sizes, "sizes", Source, 0, Any, 0)       \
  X(Iota, "iota", Source, 0, Any, 1)

#define BRAZE_TRANSCENDENTAL_OPS(X)                \
  X(Exp, "exp", Elementwise, 1, Float, 14)         \
  X(Log, "log", Elementwise, 1, Float, 20)         \
  X(Tanh, "tanh", Elementwise, 1, Float, 20)       \
  X(Erf, "erf", Elementwise, 1, Float, 20)         \
  X(Sigmoid, "sigmoid", Elementwise, 1, Float, 22) \
  X(Sin, "sin", Elementwise, 1, Float, 30)         \
  X(Cos, "cos", Elementwise, 1, Float, 30)

#define BRAZE_ELEMENTWISE_OPS(X)                   \
  X(Neg, "neg", Elementwise, 1, Number, 1)         \
  X(Not, "not", Elementwise, 1, Bits, 1)           \
  X(Abs, "abs", Elementwise, 1, Number, 1)         \
  X(Floor, "floor", Elementwise, 1, Float, 1)      \
  X(Ceil, "ceil", Elementwise, 1, Float, 1)        \
  X(Round, "round", Elementwise, 1, Float, 1)      \
  X(Sqrt, "sqrt", Elementwise, 1, Float, 12)       \
  BRAZE_TRANSCENDENTAL_OPS(X)                      \
  X(Cast, "cast", Elementwise, 1, Any, 1)          \
  X(Bitcast, "bitcast", Elementwise, 1, Any, 0)    \
  X(Add, "add", Elementwise, 2, Number, 1)         \
  X(Sub, "sub", Elementwise, 2, Number, 1)         \
  X(Mul, "mul", Elementwise, 2, Number, 1)         \
  X(Div, "div", Elementwise, 2, Number, 8)         \
  X(Rem, "rem", Elementwise, 2, Number, 30)        \
  X(Pow, "pow", Elementwise, 2, Number, 80)        \
  X(Min, "min", Elementwise, 2, Any, 2)            \
  X(Max, "max", Elementwise, 2, Any, 2)            \
  X(And, "and", Elementwise, 2, Bits, 1)           \
  X(Or, "or", Elementwise, 2, Bits, 1)             \
  X(Xor, "xor", Elementwise, 2, Bits, 1)           \
  X(Shl, "shl", Elementwise, 2, Integer, 1)        \
  X(Shr, "shr", Elementwise, 2, Integer, 1)        \
  X(Random, "random", Elementwise, 2, Integer, 80) \
  X(Eq, "eq", Elementwise, 2, Any, 1)              \
  X(Lt, "lt", Elementwise, 2, Any, 1)              \
  X(Le, "le", Elementwise, 2, Any, 1)              \
  X(Select, "select", Elementwise, 3, Any, 1)      \
  X(Fma, "fma", Elementwise, 3, Float, 1)

#define BRAZE_VIEW_OPS(X)                    \
  X(Reshape, "reshape", View, 1, Any, 0)     \
  X(Transpose, "transpose", View, 1, Any, 0) \
  X(Broadcast, "broadcast", View, 1, Any, 0) \
  X(Slice, "slice", View, 1, Any, 0)         \
  X(Strided, "strided", View, 1, Any, 0)

#define BRAZE_OTHER_OPS(X)                 \
  X(Concat, "concat", Other, -1, Any, 0)   \
  X(Gather, "gather", Other, -1, Any, 2)   \
  X(Scatter, "scatter", Other, -1, Any, 2) \
  X(Scan, "scan", Other, 1, Any, 1)        \
  X(Sort, "sort", Other, 1, Integer, 160)  \
  X(Reduce, "reduce", Other, 1, Any, 1)    \
  X(Dot, "dot", Other, 2, Number, 1)

#define BRAZE_HOST_OPS(X)                \
  X(Setting, "setting", Host, 0, Any, 0) \
  X(SizeOf, "size_of", Host, 1, Any, 1)  \
  X(If, "if", Host, -1, Any, 1)          \
  X(While, "while", Host, -1, Any, 1)    \
  X(Result, "result", Host, 1, Any, 0)

#define BRAZE_OPS(X)  \
  BRAZE_SOURCE_OPS(X) \
  BRAZE_ELEMENTWISE_OPS(X) BRAZE_VIEW_OPS(X) BRAZE_OTHER_OPS(X) BRAZE_HOST_OPS(X)
#define BRAZE_STRUCTURAL_OPS(X) \
  BRAZE_SOURCE_OPS(X) BRAZE_VIEW_OPS(X) BRAZE_OTHER_OPS(X) BRAZE_HOST_OPS(X)

// A switch on an op has no `default`, so that the compiler finds each place that a new op must
// reach. Where a whole group is treated alike, `BRAZE_CASES(BRAZE_VIEW_OPS)` gives its case labels.
#define BRAZE_CASE(name, ...) case Op::name:
#define BRAZE_CASES(group) group(BRAZE_CASE)

enum class Op : uint8_t {
#define BRAZE_OP_NAME(name, ...) name,
  BRAZE_OPS(BRAZE_OP_NAME)
#undef BRAZE_OP_NAME
};

/// The combiner of a scatter that overwrites: the new value replaces the old one.
constexpr Op kReplace = Op::Scatter;

struct OpInfo {
  std::string_view name;
  OpKind kind;
  int arity;
  Domain domain;
  int cost;
};

#define BRAZE_OP_ROW(name, text, kind, arity, domain, cost) \
  OpInfo{text, OpKind::kind, arity, Domain::domain, cost},
inline constexpr std::array kOps = {BRAZE_OPS(BRAZE_OP_ROW)};
#undef BRAZE_OP_ROW

constexpr const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
bool accepts(Op op, DType dtype);

inline bool is_elementwise(Op op) { return info(op).kind == OpKind::Elementwise; }
inline bool is_view(Op op) { return info(op).kind == OpKind::View; }
constexpr bool is_host(Op op) { return info(op).kind == OpKind::Host; }
constexpr bool is_comparison(Op op) { return op == Op::Eq || op == Op::Lt || op == Op::Le; }
/// Whether `op` always gets a stage of its own, and is never inlined into a consumer's expression.
constexpr bool is_always_a_stage(Op op) {
  return op == Op::Reduce || op == Op::Dot || op == Op::Scan || op == Op::Sort ||
         op == Op::Scatter || is_host(op);
}
/// Whether the last bit of an operand may change the result by more than a rounding.
constexpr bool jumps(Op op) {
  return is_comparison(op) || op == Op::Floor || op == Op::Ceil || op == Op::Round || op == Op::Rem;
}

}  // namespace braze
