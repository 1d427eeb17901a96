#pragma once

// Expressions of the loop IR: pure, immutable, and equal when their structure is.
//
// An expression is a vector exactly when it depends on the variable that `lane()` returns; scalar
// operands then stand for every lane. Halves appear only in loads, casts, bitcasts and stores.
// Float arithmetic is IEEE, in the order written; only an Fma or an unrounded Mul may skip a
// rounding.

#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/dtype.h"
#include "ir/index/index.h"
#include "ir/op.h"

namespace braze {

using BufferId = int;

/// Holds when all of its indices are at least 0.
using Guard = std::vector<Index>;

enum class ExprKind : uint8_t {
  Literal,      ///< `number`: the integer, or the bits of the double.
  Position,     ///< `indices[0]`, as int64.
  Holds,        ///< Whether `guard` holds.
  Load,         ///< Buffer `number` at `indices`. Where `guard` fails it reads nothing and gives 0.
  Apply,        ///< Elementwise `op`, in some `form`; or a Dot of two words.
  SafeIndex,    ///< The 64-bit operand as a subscript below `indices[0]`, or 0 and a fault.
  SafeDivisor,  ///< The integer operand if it is not 0, or else 1 and a fault.
  Shuffle,      ///< Lane i is lane `indices[i]` of the two operands laid end to end.
  FoldLanes,    ///< The operand's lanes combined by `op`: a scalar.
  Update,       ///< Only as a stored value: a scatter of operand 0, combined by `op` into the
                ///< element that is `indices[0]` past the store's own offset.
};

/// A variation in how an op is computed. Schedules and tuning records ignore it.
enum class Form : uint8_t {
  Plain,
  UpToOne,      ///< An Exp whose operand is never positive, which takes fewer instructions.
  RoundsTwice,  ///< An Fma that rounds its product, as a Mul and an Add do.
  /// On a Mul: a sum that adds it may use a fused multiply-add. On a Cast between float32 and a
  /// half: it cancels against an unrounded Cast in the other direction.
  Unrounded,
  /// A GPU's special-function unit may compute it alone. On an Exp, this includes `UpToOne`, and
  /// only the error beside 1 matters. On a Div, the divisor and its reciprocal are normal.
  Approximate,
  SevenBits,  ///< A Cast of int8 weights that are all from -64 to 64.
};

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  /// Simplifies what is trivial, such as a choice on a literal or a guard that provably holds.
  explicit Expr(ExprNode node);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  const Expr& operator[](int operand) const;
  [[nodiscard]] bool is(Op op) const;
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// One node of an expression. `ExprKind` says which fields each kind uses. The indices and guard of
/// a Position, Holds, Load or Update may mention `gathered(k, ...)`, the value of operand k.
struct ExprNode {
  ExprKind kind;
  DType dtype;
  Op op = Op::Input;
  std::vector<Expr> operands = {};
  /// Literal: the integer, or the bits of the double.
  /// Load: the BufferId. A load of words counts its offset in words.
  /// Dot: its place in `dot_instructions()`.
  /// SafeIndex and SafeDivisor: the fault site. That is a position in `Launch::sites`; until fusion
  /// has numbered a kernel's sites, it is the NodeId to blame.
  int64_t number = 0;
  std::vector<Index> indices = {};
  Guard guard = {};
  Form form = Form::Plain;
  /// Expr's constructor computes `lanes` and `digest` from the other fields.
  int lanes = 1;
  Digest digest = {};
};

inline const Expr& Expr::operator[](int operand) const { return node_->operands[operand]; }
inline bool Expr::is(Op op) const { return node_->kind == ExprKind::Apply && node_->op == op; }
inline bool operator==(const Expr& a, const Expr& b) { return a->digest == b->digest; }

struct ExprHash {
  size_t operator()(const Expr& e) const { return e->digest.low; }
};
using ExprSet = std::unordered_set<Expr, ExprHash>;
template <typename T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;

/// The variable that counts the lanes of a vector.
Index lane(int lanes);
/// The lane count that `e` implies: 1 unless it mentions a lane.
int lanes_of(const Index& e);
/// The variable that stands for the value of a node's `operand` in that node's indices and guard.
Index gathered(int operand, const Index& extent);
/// `guard` without the conditions that provably hold, or {-1} if one provably fails.
Guard simplify_guard(const Guard& guard);
inline bool never_holds(const Guard& simplified) { return simplified == Guard{-1}; }

// Construction.

/// A literal of `value`, converted to `dtype`.
Expr real_literal(DType dtype, double value);
Expr integer_literal(DType dtype, int64_t value);
double real_value(const Expr& literal);
/// The value that a reduction by `combiner` starts from: 0 for Add, 1 for Mul, and so on.
Expr identity_of(Op combiner, DType dtype);
Expr load(BufferId buffer, DType dtype, std::vector<Index> subscripts);
Expr holds(Guard guard);
/// Applies any elementwise op but a cast or bitcast. The operands must have one dtype, apart from
/// Select's condition.
Expr apply(Op op, std::vector<Expr> operands);
Expr in_form(Form form, const Expr& applied);
Expr cast(const Expr& x, DType dtype);
/// As `cast`, but narrowing float32 to a half and widening it again cancel out, with no rounding.
Expr unrounded_cast(const Expr& x, DType dtype);
Expr bitcast(const Expr& x, DType dtype);

/// An expression, or a number that takes the dtype of the expression beside it.
struct ExprOrNumber {
  ExprOrNumber(Expr e) : expr(std::move(e)) {}
  ExprOrNumber(double value) : expr(real_literal(DType::F64, value)), is_number(true) {}
  ExprOrNumber(std::integral auto value)
      : expr(integer_literal(DType::I64, static_cast<int64_t>(value))), is_number(true) {}
  Expr expr;
  bool is_number = false;
};

Expr operator-(const Expr& x);
Expr operator~(const Expr& x);
Expr operator+(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator-(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator*(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator/(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator&(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator|(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator^(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator<<(const ExprOrNumber& a, const ExprOrNumber& b);
Expr operator>>(const ExprOrNumber& a, const ExprOrNumber& b);
Expr equal(const ExprOrNumber& a, const ExprOrNumber& b);
Expr less(const ExprOrNumber& a, const ExprOrNumber& b);
Expr less_equal(const ExprOrNumber& a, const ExprOrNumber& b);
Expr select(const Expr& condition, const ExprOrNumber& a, const ExprOrNumber& b);
/// `a * b + c`, with one rounding on targets that have the instruction and two elsewhere.
Expr fma(const ExprOrNumber& a, const ExprOrNumber& b, const ExprOrNumber& c);

// Traversal. Shared subexpressions are met once.

/// Every subexpression of `roots`, operands first.
std::vector<Expr> subexpressions(std::span<const Expr> roots);
inline std::vector<Expr> subexpressions(const Expr& root) { return subexpressions({&root, 1}); }
bool mentions(const Expr& e, const Index& variable);
bool may_fault(const Expr& e);
/// Whether `term` is a product that may be added to a sum by a fused multiply-add.
inline bool is_unrounded_product(const Expr& term) {
  return term.is(Op::Mul) && term->form == Form::Unrounded && is_float(term->dtype);
}

/// Rebuilds expressions from the leaves up, passing each node to a rule after its operands.
/// It remembers its results, so one rewriter serves many roots in linear time.
class Rewriter {
 public:
  explicit Rewriter(std::function<Expr(const Expr&)> rule) : rule_(std::move(rule)) {}
  Expr operator()(const Expr& e);

 private:
  std::function<Expr(const Expr&)> rule_;
  ExprMap<Expr> done_;
};

/// `e` with each part that is a key of `values` replaced, from the leaves up.
Expr replaced(const Expr& e, const ExprMap<Expr>& values);

using IndexChange = std::function<Index(const Index&)>;
/// `e` with its own indices and guard, but not those of its operands, passed through `change`.
Expr map_node_indices(const Expr& e, const IndexChange& change);
/// `e` with `values` substituted in its own indices and guard, but not in those of its operands.
Expr substitute_node(const Expr& e, const Substitution& values);
/// A rewriter that substitutes `values` in every index and guard.
Rewriter substituter(Substitution values);

}  // namespace braze
