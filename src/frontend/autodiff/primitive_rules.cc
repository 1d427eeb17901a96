#include "frontend/autodiff/primitive_rules.h"

#include <algorithm>
#include <numbers>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// 1 where `condition` holds and 0 elsewhere, in a type that can count elements of `like`.
Value indicator(const Value& condition, const Value& like) {
  return cast(condition, arithmetic_type(like.dtype()));
}

// Elementwise.

std::optional<Gradient> of_power(const Node& node, const Backward& at, int operand) {
  const Value& base = at.operands[0];
  const Value& exponent = at.operands[1];
  if (operand == 1)
    return Gradient(at.seed * (at.result * log(base)), not_equal(base, 0) | less(exponent, 0));
  // A constant exponent stays constant, so that `simplify` still turns small powers into products.
  const auto number = uniform_value(Builder::of(base).graph(), node.operands[1]);
  if (!number)
    return Gradient(at.seed * (exponent * pow(base, exponent - 1)), not_equal(exponent, 0));
  if (*number == 0) return std::nullopt;
  return *number == 1 ? at.seed : at.seed * (*number * pow(base, *number - 1));
}

Gradient of_extreme(Op op, const Value& own, const Value& other, const Value& seed) {
  const Value loses = op == Op::Max ? less(own, other) : less(other, own);
  return {where(equal(own, other), seed * 0.5, seed), ~loses};
}

Gradient of_select(const Node& node, const Backward& at, bool is_if_true) {
  Builder& builder = Builder::of(at.seed);
  const Value source = builder.value(skip_views(builder.graph(), node.operands[0]));
  const bool is_branch = product(source.shape()) == 1;
  const Value holds = is_branch ? reshape(source, {}) : at.operands[0];
  Gradient gradient = at.seed;
  (is_branch ? gradient.condition : gradient.mask) = is_if_true ? holds : ~holds;
  return gradient;
}

std::optional<Gradient> of_elementwise(const Node& node, const Backward& at, int operand) {
  const Value& x = at.operands[operand];
  const Value& y = at.result;
  const Value& seed = at.seed;
  switch (node.op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
      return std::nullopt;
    case Op::Neg:
      return -seed;
    case Op::Abs:
      return seed * sign(x);
    case Op::Sqrt:
      return seed / (y + y);
    case Op::Exp:
      return seed * y;
    case Op::Log:
      return seed / x;
    case Op::Tanh:
      return seed * (1 - y * y);
    case Op::Erf:
      return seed * (2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
    case Op::Sigmoid:
      return seed * (y * (1 - y));
    case Op::Sin:
      return seed * cos(x);
    case Op::Cos:
      return -(seed * sin(x));
    case Op::Cast:
      return cast(seed, x.dtype());
    case Op::Add:
      return seed;
    case Op::Sub:
      return operand == 0 ? seed : -seed;
    case Op::Mul:
      return seed * at.operands[1 - operand];
    case Op::Div:
      return operand == 0 ? seed / at.operands[1] : -(seed / x * y);
    case Op::Rem:
      return operand == 0 ? seed : seed * round((y - at.operands[0]) / x);
    case Op::Pow:
      return of_power(node, at, operand);
    case Op::Min:
    case Op::Max:
      return of_extreme(node.op, x, at.operands[1 - operand], seed);
    case Op::Select:
      return of_select(node, at, operand == 1);
    case Op::Not:
    case Op::Bitcast:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
    case Op::Random:
    case Op::Eq:
    case Op::Lt:
    case Op::Le:
    case Op::Fma:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("{} has no derivative", info(node.op).name);
}

// Views.

Value of_transpose(const Node& node, const Value& seed) {
  std::vector<int> order(node.axes.size());
  for (int axis = 0; axis < seed.rank(); ++axis) order[node.axes[axis]] = axis;
  return transpose(seed, order);
}

Value of_broadcast(const Value& x, const Value& seed) {
  std::vector<ViewAxis> view;
  std::vector<int> summed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Index size = x.dim(axis);
    if (size != 1 || size == seed.dim(axis)) view.push_back({size, axis, 1});
    if (size == seed.dim(axis)) continue;
    // This axis counts each element's copies. It has size 1 in a run that does not broadcast.
    summed.push_back(static_cast<int>(view.size()));
    view.push_back({max(seed.dim(axis) - size + 1, 0), axis, 1});
  }
  const Value copies = std::ssize(view) == x.rank() ? seed : strided(seed, view);
  return reshape(reduce_sum(copies, summed), x.shape());
}

Gradient of_slice(const Node& node, const Value& x, Value seed) {
  const int axis = node.axes[0];
  const Index count = seed.dim(axis);
  const Index size = x.dim(axis);
  Index start = Builder::of(x).facts().resolve(node.indices[0]);
  int64_t step = prove_at_most(count, 1) ? 1 : node.step;
  if (step < 0) {
    seed = reversed(seed, axis);
    start = start + (count - 1) * step;
    step = -step;
  }
  if (step > 1) {
    const Value column = unsqueeze(seed, {axis + 1});
    if (count * step == size && prove_nonnegative(start) && prove_at_most(start, step - 1)) {
      Shape whole = column.shape();
      whole[axis + 1] = step;
      return {column, {whole, axis + 1, start}};
    }
    seed = reshape_axes(pad(column, axis + 1, 0, step - 1), axis, axis + 2, {count * step});
    seed = slice(seed, axis, 0, max(count * step - (step - 1), 0));
  }
  // Clamp the start, since an empty slice may start outside the axis.
  return {seed, {x.shape(), axis, min(max(start, 0), size - seed.dim(axis))}};
}

Value of_strided(const Node& node, const Value& x, const Value& seed) {
  std::vector<Subscript> subscripts;
  for (int source = 0; source < x.rank(); ++source) {
    Value position = size_scalar(x, 0);
    std::optional<int> walks_alone;
    for (int axis = 0; axis < seed.rank(); ++axis) {
      if (node.axes[axis] != source) continue;
      position = position + positions(seed, axis) * size_scalar(x, node.indices[axis]);
      if (node.indices[axis] == 1 && std::ranges::count(node.axes, source) == 1) walks_alone = axis;
    }
    subscripts.push_back(walks_alone ? Subscript(*walks_alone) : position);
  }
  return scatter(filled(x, x.shape(), 0), subscripts, seed, ScatterMode::Add);
}

Value of_concat(int axis, const Backward& at, int operand) {
  Index start;
  for (const Value& earlier : std::span(at.operands).first(operand))
    start = start + earlier.dim(axis);
  return slice(at.seed, axis, start, at.operands[operand].dim(axis));
}

// Folds.

/// For each factor, the product of the others of its group, with no division by zero. `product` and
/// `sum` give each element the total of its group.
template <typename Product, typename Sum>
Value product_of_others(const Value& x, Product product, Sum sum) {
  const Value factors = widen(x);
  const Value is_zero = equal(factors, 0);
  const auto sum_of_others = [&](const Value& terms) { return sum(terms) - terms; };
  const Value zeros = sum_of_others(indicator(is_zero, x));
  // If just one other factor is zero, multiply by it, so that the second derivative is right.
  const Value lone_zero = where(equal(zeros, 1), sum_of_others(where(is_zero, factors, 0)), 0);
  const Value nonzero = where(is_zero, 1, factors);
  return cast(product(nonzero) / nonzero * where(equal(zeros, 0), 1, lone_zero), x.dtype());
}

Gradient of_reduce(const Node& node, const Backward& at) {
  const Value& x = at.operands[0];
  const auto sum = [&](const Value& terms) { return reduce_sum(terms, node.axes); };
  const auto product = [&](const Value& factors) { return reduce_prod(factors, node.axes); };
  if (node.combiner == Op::Add) return broadcast_to(at.seed, x.shape());
  if (node.combiner == Op::Mul) return at.seed * product_of_others(x, product, sum);
  const Value is_extreme = equal(x, at.result);
  const Value share = widen(at.seed) / maximum(sum(indicator(is_extreme, x)), 1);
  return {broadcast_to(cast(share, x.dtype()), x.shape()), is_extreme};
}

Value of_scan(const Node& node, const Backward& at) {
  const int axis = node.axes[0];
  const auto sum_to_end = [&](const Value& terms) {
    return reversed(cumulative_sum(reversed(terms, axis), axis), axis);
  };
  if (node.combiner == Op::Add) return sum_to_end(at.seed);
  // A zero factor cannot be divided out. Only the first zero has a gradient, which comes from a
  // scan with 1 in its place.
  const Value& x = at.operands[0];
  const Value is_zero = equal(x, 0);
  const Value is_first = is_zero & equal(cumulative_sum(indicator(is_zero, x), axis), 1);
  const Value of_zero = sum_to_end(at.seed * cumulative_prod(where(is_first, 1, x), axis));
  return where(is_zero, where(is_first, of_zero, 0), sum_to_end(at.seed * at.result) / x);
}

// Indexing.

/// The subscripts of a gather or a scatter. Its tensor subscripts are its last operands.
std::vector<Subscript> subscripts_of(const Node& node, const Backward& at) {
  auto tensor = at.operands.end() - std::ranges::count(node.axes, -1);
  std::vector<Subscript> subscripts;
  subscripts.reserve(node.axes.size());
  for (const int axis : node.axes) subscripts.push_back(axis < 0 ? Subscript(*tensor++) : axis);
  return subscripts;
}

Gradient of_scatter(const Node& node, const Backward& at, int operand) {
  const Value& x = at.operands[0];
  const Value& updates = at.operands[1];
  const std::vector<Subscript> subscripts = subscripts_of(node, at);
  const auto at_updates = [&](const Value& v) { return gather(v, subscripts, updates.shape()); };
  const auto sums = [&](const Value& terms) {
    return scatter(filled(terms, x.shape(), 0), subscripts, terms, ScatterMode::Add);
  };
  const auto products = [&](const Value& factors) {
    return scatter(filled(factors, x.shape(), 1), subscripts, factors, ScatterMode::Multiply);
  };

  if (node.combiner == Op::Mul) {
    if (operand == 0) return at.seed * products(updates);
    const auto product = [&](const Value& factors) { return at_updates(products(factors)); };
    const auto sum = [&](const Value& terms) { return at_updates(sums(terms)); };
    return at_updates(at.seed * x) * product_of_others(updates, product, sum);
  }
  if (node.combiner == Op::Min || node.combiner == Op::Max) {
    const Value stays = equal(x, at.result);
    const Value wins = equal(updates, at_updates(at.result));
    const Value ties = maximum(indicator(stays, x) + sums(indicator(wins, x)), 1);
    const Value share = cast(widen(at.seed) / ties, x.dtype());
    return operand == 0 ? Gradient(share, stays) : Gradient(at_updates(share), wins);
  }
  if (operand == 1) return at_updates(at.seed);
  if (node.combiner == Op::Add) return at.seed;
  return scatter(at.seed, subscripts, filled(x, updates.shape(), 0));
}

Value of_dot(const Node& node, const Backward& at, int operand) {
  const int depth = depth_rank(node);
  const int batch = at.operands[1].rank() - depth - 1;
  const auto with_one_depth = [&](const Value& v, int first) {
    return depth == 1 ? v : merge_axes(v, first, first + depth);
  };
  const auto matrices = [&](const Value& v) { return merge_axes(v, batch, v.rank() - 1); };
  const Value& other = at.operands[1 - operand];
  const Value gradient =
      operand == 0 ? dot(at.seed, swap_axes(with_one_depth(other, batch), -1, -2))
                   : dot(swap_axes(matrices(with_one_depth(other, other.rank() - depth)), -1, -2),
                         matrices(at.seed));
  return reshape(gradient, at.operands[operand].shape());
}

}  // namespace

std::optional<Gradient> primitive_gradient(const Node& node, const Backward& at, int operand) {
  const Value& x = at.operands[0];
  switch (node.op) {
    case Op::Reshape:
      return reshape(at.seed, x.shape());
    case Op::Transpose:
      return of_transpose(node, at.seed);
    case Op::Broadcast:
      return of_broadcast(x, at.seed);
    case Op::Slice:
      return of_slice(node, x, at.seed);
    case Op::Strided:
      return of_strided(node, x, at.seed);
    case Op::Concat:
      return of_concat(node.axes[0], at, operand);
    case Op::Gather:
      return scatter(filled(x, x.shape(), 0), subscripts_of(node, at), at.seed, ScatterMode::Add);
    case Op::Scatter:
      return of_scatter(node, at, operand);
    case Op::Scan:
      return of_scan(node, at);
    case Op::Reduce:
      return of_reduce(node, at);
    case Op::Dot:
      return of_dot(node, at, operand);
    BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
      return of_elementwise(node, at, operand);
    case Op::Sort:
    BRAZE_CASES(BRAZE_HOST_OPS)
    BRAZE_CASES(BRAZE_SOURCE_OPS)
      break;
  }
  internal_error("{} has no derivative", info(node.op).name);
}

}  // namespace braze
