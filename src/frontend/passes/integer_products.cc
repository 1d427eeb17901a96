// A quantised operand is `(steps - zero) * scale`, for 8-bit steps. If the zero points and the
// scales stay the same along the depth K, they leave the sum:
//
//   sum (a - za) sa (b - zb) sb = (sum a b - za sum b - zb sum a + K za zb) sa sb
//
// The integers wrap, so this is exact wherever the true sum fits in 32 bits. If they change along
// the leading axes of the depth, each block of the other axes gets such a product, and a float sum
// over the blocks follows.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/builder/contents.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/product_operands.h"
#include "frontend/passes/rewrite.h"
#include "ir/graph/access.h"

namespace braze {
namespace {

/// No longer sum of products of two 8-bit differences is sure to fit in 32 bits.
constexpr int64_t kLongestExactSum = 33'000;
/// Scaling shorter blocks would take longer than multiplying floats.
constexpr int64_t kShortestBlock = 16;
constexpr int64_t kFewestColumns = 4;

bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }

/// Whether every element of `id` is surely a value of the integer type `dtype`.
bool holds_only(DType dtype, const Graph& graph, NodeId id) {
  const Node& node = graph[skip_views(graph, id)];
  if (node.op == Op::Cast) return graph[node.operands[0]].dtype == dtype;
  const auto lowest = static_cast<double>(lowest_integer(dtype));
  for (int64_t i = 0; node.op == Op::Constant && i < node.tensor.size(); ++i) {
    const double x = node.tensor.real(i);
    if (x != std::floor(x) || x < lowest || x > lowest + UINT8_MAX) return false;
  }
  return node.op == Op::Constant;
}

bool is_scalar(const Graph& graph, NodeId id) {
  return uniform_value(graph, id) || product(graph[skip_views(graph, id)].shape) == 1;
}

/// Whether the view `id` may change along `axis`.
bool varies(const Graph& graph, NodeId id, int axis) {
  if (is_scalar(graph, id)) return false;
  Position position;
  for (const Index& size : graph[id].shape)
    position.push_back(size == 1 ? 0 : variable("$" + std::to_string(position.size()), size));
  const Index along = position[axis];
  for (; is_view(graph[id].op); id = graph[id].operands[0])
    position = viewed_position(graph[id], graph[graph[id].operands[0]].shape, position);
  return along != 0 && std::ranges::any_of(position, [&](auto& e) { return mentions(e, along); });
}

/// The parts of a quantised operand. Each has the shape of the path's source.
struct Quantised {
  OperandPath path;
  NodeId steps = -1;
  std::optional<NodeId> zero = {};
  std::optional<NodeId> scale = {};
};

std::optional<Quantised> find_quantised(const Graph& graph, NodeId operand) {
  Quantised found{OperandPath(graph, operand)};
  NodeId id = found.path.source;
  if (graph[id].op == Op::Mul && is_float(graph[id].dtype)) {
    const bool scale_leads = is_view(graph[graph[id].operands[0]].op);
    found.scale = graph[id].operands[scale_leads ? 0 : 1];
    id = graph[id].operands[scale_leads ? 1 : 0];
  }
  if (graph[id].op == Op::Sub) {
    found.zero = graph[id].operands[1];
    id = graph[id].operands[0];
  }
  if (graph[id].op != Op::Cast || !is_byte(graph[graph[id].operands[0]].dtype)) return std::nullopt;
  found.steps = graph[id].operands[0];
  if (found.zero && !holds_only(graph[found.steps].dtype, graph, *found.zero)) return std::nullopt;
  for (const auto& parameter : {found.zero, found.scale}) {
    if (found.path.is_padded && parameter && !is_scalar(graph, *parameter)) return std::nullopt;
  }
  return found;
}

class IntegerProduct {
 public:
  IntegerProduct(Graph& graph, const Node& dot, Quantised left, Quantised right)
      : graph_(graph),
        make_(graph, dot.origin),
        dot_(dot),
        sides_{std::move(left), std::move(right)},
        depth_(depth_rank(dot)),
        rank_(static_cast<int>(dot.shape.size())),
        batch_(static_cast<int>(shape_of(1).size()) - 1 - depth_) {}

  /// Nothing if none of `instructions` fits, or the product would not gain.
  std::optional<NodeId> write(std::span<const DotInstruction* const> instructions) {
    const bool has_nibbles = is_masked_to_nibbles(sides_[1].steps);
    const DotInstruction* row = choose(instructions, has_nibbles);
    if (row == nullptr || !count_block_axes(*row)) return std::nullopt;
    const DotInstruction& instruction = *row;
    shape_ = with_blocks(dot_.shape);

    const auto [left, left_zero] = as_type(0, instruction.left);
    const auto [right, right_zero] =
        has_nibbles ? as_nibbles(instruction.right) : as_type(1, DType::I8);
    Node dot = dot_;
    dot.dtype = DType::I32;
    dot.shape = shape_;
    dot.operands = {blocks_first(0, left), blocks_first(1, right)};
    dot.axes = inner_axes(0);
    if (dot.axes.size() == 1) dot.axes.clear();
    if (is_fixed_constant(graph_, right)) {
      if (!can_fill_words(graph_, dot, instruction.group)) return std::nullopt;
      const auto words =
          in_words(graph_, make_, dot, dot.operands[0], dot.operands[1], instruction.group);
      dot.operands = {words[0], words[1]};
    }
    for (NodeId& operand : dot.operands) operand = make_.cast(operand, DType::I32);
    NodeId sums = make_.add(std::move(dot));

    if (left_zero) sums = minus(sums, times_total(*left_zero, 1, right));
    if (right_zero) {
      sums = minus(sums, times_total(*right_zero, 0, left));
      if (left_zero)
        sums = make_.binary(Op::Add, sums, times(times(*left_zero, inner_length()), *right_zero));
    }
    return scaled(sums);
  }

 private:
  /// An operand's steps in some type, and its int32 zero point for each sum, unless that is 0.
  using Centred = std::pair<NodeId, std::optional<NodeId>>;

  [[nodiscard]] Shape shape_of(int side) const { return graph_[dot_.operands[side]].shape; }
  [[nodiscard]] int first_depth(int side) const { return side == 0 ? rank_ - 1 : batch_; }
  NodeId minus(NodeId a, NodeId b) { return make_.binary(Op::Sub, a, b); }
  NodeId times(NodeId a, NodeId b) { return make_.binary(Op::Mul, a, b); }

  [[nodiscard]] bool is_masked_to_nibbles(NodeId id) const {
    const Node& node = graph_[skip_views(graph_, id)];
    const double mask =
        node.op == Op::And ? uniform_value(graph_, node.operands[1]).value_or(-1) : -1;
    return mask >= 0 && mask < 16;
  }

  /// The first instruction that fits, unless a later one takes the left steps as they are.
  [[nodiscard]] const DotInstruction* choose(std::span<const DotInstruction* const> instructions,
                                             bool has_nibbles) const {
    const DotInstruction* first = nullptr;
    for (const DotInstruction* row : instructions) {
      if (row->sum != DType::I32 || (has_nibbles ? row->left : row->right) != DType::I8 ||
          (row->range == RightRange::SevenBits && !has_seven_bits(graph_, sides_[1].steps)))
        continue;
      if (row->left == graph_[sides_[0].steps].dtype) return row;
      if (first == nullptr) first = row;
    }
    return first;
  }

  /// Sets `blocks_`, and returns whether the sums within a block are worth taking in integers.
  bool count_block_axes(const DotInstruction& instruction) {
    for (const int side : {0, 1}) {
      for (const auto& parameter : {sides_[side].zero, sides_[side].scale}) {
        if (!parameter || is_scalar(graph_, *parameter)) continue;
        const NodeId seen = sides_[side].path.retrace(graph_, make_, *parameter);
        for (int axis = blocks_; axis < depth_; ++axis) {
          if (varies(graph_, seen, first_depth(side) + axis)) blocks_ = axis + 1;
        }
        if (!prove_at_most(1, length_from(0))) return false;
      }
    }
    const Index length = length_from(blocks_);
    if (is_float(dot_.dtype) && !prove_at_most(length, kLongestExactSum)) return false;
    if (length == 0 || length == 1) return false;
    // Only a CPU's kernel keeps a block's sums in registers.
    return blocks_ == 0 || (instruction.group > 1 && is_float(dot_.dtype) && length.constant() &&
                            prove_at_most(kShortestBlock, length) &&
                            prove_at_most(kFewestColumns, dot_.shape.back()));
  }

  /// The product of the depth's sizes, from its axis `first` on.
  [[nodiscard]] Index length_from(int first) const {
    const Shape shape = shape_of(1);
    return product(Shape(shape.begin() + batch_ + first, shape.end() - 1));
  }

  NodeId inner_length() {
    const NodeId length = make_.add({.op = Op::Sizes,
                                     .dtype = DType::I32,
                                     .shape = Shape(shape_.size(), 1),
                                     .indices = {length_from(blocks_)}});
    return make_.derive(Op::Broadcast, shape_, {length});
  }

  /// `list`, with the sizes of the blocks in front.
  [[nodiscard]] Shape with_blocks(Shape list) const {
    const Shape right = shape_of(1);
    list.insert(list.begin(), right.begin() + batch_, right.begin() + batch_ + blocks_);
    return list;
  }

  /// The operand `x`, with its axes of blocks as the first of its batch.
  NodeId blocks_first(int side, NodeId x) {
    if (blocks_ == 0) return x;
    std::vector<int> order(graph_[x].shape.size());
    std::iota(order.begin(), order.end(), 0);
    const auto first = order.begin() + first_depth(side);
    std::rotate(order.begin(), first, first + blocks_);
    return make_.transpose(x, order);
  }

  /// The axes that the integer product contracts, before or after `blocks_first`.
  [[nodiscard]] std::vector<int> inner_axes(int side) const {
    std::vector<int> axes(depth_ - blocks_);
    std::iota(axes.begin(), axes.end(), first_depth(side) + blocks_);
    return axes;
  }

  /// For each sum, the first element along the depth of `operand`.
  NodeId at_sums(int side, NodeId operand) {
    const NodeId x = blocks_first(side, operand);
    std::vector<int> axes(shape_.size());
    std::vector<Index> steps(shape_.size(), 0);
    for (int axis = 0; axis < blocks_ + first_depth(side); ++axis) {
      axes[axis] = axis;
      steps[axis] = 1;
    }
    if (side == 1) {
      axes.back() = static_cast<int>(graph_[x].shape.size()) - 1;
      steps.back() = 1;
    }
    return make_.strided(x, shape_, axes, steps);
  }

  NodeId parameter_at_sums(int side, NodeId parameter) {
    if (is_scalar(graph_, parameter)) return spread(graph_, make_, parameter, shape_);
    return at_sums(side, sides_[side].path.retrace(graph_, make_, parameter));
  }

  /// `change` of the view `x`, applied beneath its views, where it has the fewest elements.
  NodeId beneath_views(NodeId x, const auto& change) {
    const OperandPath path(graph_, x);
    return path.is_padded ? change(x) : path.retrace(graph_, make_, change(path.source));
  }

  /// Adds `node`, or its value if its operands are constants.
  NodeId folded(Node node) {
    if (!std::ranges::all_of(node.operands,
                             [&](NodeId id) { return is_fixed_constant(graph_, id); }))
      return make_.add(std::move(node));
    Graph values;
    Node direct = node;
    for (NodeId& operand : direct.operands) operand = append_value(values, graph_, operand);
    return make_.add(fold_node(values, direct).value_or(node));
  }

  NodeId converted(NodeId x, DType dtype) {
    return graph_[x].dtype == dtype ? x : folded({Op::Cast, dtype, graph_[x].shape, {x}});
  }

  /// The zero point plus `shift` as int32, in the shape of the source.
  NodeId shifted_zero(int side, int shift) {
    const Quantised& x = sides_[side];
    const Shape shape = graph_[x.steps].shape;
    if (const auto number = x.zero ? uniform_value(graph_, *x.zero) : 0)
      return make_.filled(DType::I32, shape, *number + shift);
    return beneath_views(*x.zero, [&](NodeId zero) {
      const bool is_widened = graph_[zero].op == Op::Cast;
      const NodeId whole = is_widened ? make_.cast(graph_[zero].operands[0], DType::I32)
                                      : converted(zero, DType::I32);
      const Shape own = graph_[whole].shape;
      if (shift == 0) return whole;
      return folded({Op::Add, DType::I32, own, {whole, make_.filled(DType::I32, own, shift)}});
    });
  }

  Centred centred(int side, NodeId steps, int shift) {
    const NodeId zero = shifted_zero(side, shift);
    const OperandPath& path = sides_[side].path;
    if (uniform_value(graph_, zero) == 0) return {path.retrace(graph_, make_, steps), std::nullopt};
    std::optional<NodeId> fill;
    if (path.is_padded) fill = converted(spread(graph_, make_, zero, {}), graph_[steps].dtype);
    return {path.retrace(graph_, make_, steps, fill), parameter_at_sums(side, zero)};
  }

  /// Between signed and unsigned bytes, the steps and their zero point both move by 128.
  Centred as_type(int side, DType dtype) {
    const NodeId steps = sides_[side].steps;
    const DType given = graph_[steps].dtype;
    if (given == dtype || !is_byte(dtype)) return centred(side, make_.cast(steps, dtype), 0);
    const auto flip = [&](NodeId x) {
      const Shape shape = graph_[x].shape;
      const NodeId top = make_.filled(given, shape, is_signed(given) ? INT8_MIN : -INT8_MIN);
      return converted(folded({Op::Xor, given, shape, {x, top}}), dtype);
    };
    const bool is_constant = is_fixed_constant(graph_, steps);
    return centred(side, is_constant ? beneath_views(steps, flip) : flip(steps),
                   is_signed(given) ? -INT8_MIN : INT8_MIN);
  }

  Centred as_nibbles(DType dtype) { return centred(1, make_.cast(sides_[1].steps, dtype), 0); }

  /// For each sum, `zero` times the total of the operand `steps` over the depth.
  NodeId times_total(NodeId zero, int side, NodeId steps) {
    if (blocks_ > 0 && is_scalar(graph_, zero) && !is_fixed_constant(graph_, steps)) {
      // Outside the sum, the factor would be applied again for every panel of columns.
      const NodeId wide = converted(steps, DType::I32);
      const Shape shape = graph_[wide].shape;
      const NodeId terms = times(spread(graph_, make_, zero, shape), wide);
      return at_sums(side, make_.reduce(Op::Add, terms, inner_axes(side)));
    }
    NodeId total = make_.reduce(Op::Add, converted(steps, DType::I32), inner_axes(side));
    if (is_fixed_constant(graph_, steps)) total = folded(graph_[total]);
    if (!is_scalar(graph_, zero)) return times(zero, at_sums(side, total));
    const Shape shape = graph_[total].shape;
    return at_sums(
        side, folded({Op::Mul, DType::I32, shape, {spread(graph_, make_, zero, shape), total}}));
  }

  NodeId scaled(NodeId sums) {
    std::optional<NodeId> factor;
    for (const int side : {0, 1}) {
      if (!sides_[side].scale) continue;
      const NodeId scale = parameter_at_sums(side, *sides_[side].scale);
      factor = factor ? times(*factor, scale) : scale;
    }
    const NodeId real = make_.cast(sums, dot_.dtype);
    const NodeId result = factor ? times(real, *factor) : real;
    if (blocks_ == 0) return result;
    std::vector<int> axes(blocks_);
    std::iota(axes.begin(), axes.end(), 0);
    return make_.reshape(make_.reduce(Op::Add, result, axes), dot_.shape);
  }

  Graph& graph_;
  NodeWriter make_;
  const Node& dot_;
  std::array<Quantised, 2> sides_;
  /// The numbers of axes: of the depth, the result, the batch, and the depth's blocks.
  int depth_;
  int rank_;
  int batch_;
  int blocks_ = 0;
  /// That of the integer sums: the blocks, and then the result's.
  Shape shape_;
};

}  // namespace

Graph multiply_integers(const Graph& graph, std::span<const DotInstruction* const> instructions) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId) {
    if (node.op == Op::Dot && (node.dtype == DType::I32 || node.dtype == DType::F32)) {
      auto left = find_quantised(result, node.operands[0]);
      auto right = left ? find_quantised(result, node.operands[1]) : std::nullopt;
      if (left && right) {
        IntegerProduct product(result, node, *std::move(left), *std::move(right));
        if (const auto sums = product.write(instructions)) return *sums;
      }
    }
    return append(result, std::move(node));
  });
}

}  // namespace braze
