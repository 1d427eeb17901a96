#include "fusion/stage_builder.h"

#include <algorithm>
#include <set>

#include "ir/diagnostics.h"
#include "ir/graph/access.h"
#include "ir/loops/dot_instructions.h"

namespace braze {
namespace {

/// `x` in the type that arithmetic uses. A half that this stage computed keeps its extra bits.
Expr widened(const Expr& x) { return unrounded_cast(x, arithmetic_type(x->dtype)); }

/// Widens the term of a running sum or product of floats to float64, so that roundings do not pile
/// up.
Expr as_running(const Expr& term, Op combiner) {
  const bool drifts = is_float(term->dtype) && (combiner == Op::Add || combiner == Op::Mul);
  return drifts ? cast(term, DType::F64) : term;
}

Expr first_element(const Tensor& tensor) {
  return is_float(tensor.dtype()) ? real_literal(tensor.dtype(), tensor.real(0))
                                  : integer_literal(tensor.dtype(), tensor.integer(0));
}

/// Whether `node` is `x - max(x)`.
bool is_centred_on_maximum(const Graph& graph, const Node& node) {
  if (node.op != Op::Sub || graph[node.operands[1]].op != Op::Broadcast) return false;
  const Node& peak = graph[graph[node.operands[1]].operands[0]];
  return peak.op == Op::Reduce && peak.combiner == Op::Max && peak.operands[0] == node.operands[0];
}

/// Whether `subscript` is `start + step * axis`, with a step other than 0.
bool is_slice_along(const Index& subscript, const Index& axis) {
  const int64_t step = coefficient_of(subscript, axis).value_or(0).constant().value_or(0);
  return step != 0 && !mentions_variables(subscript - axis * step);
}

class StageBuilder {
 public:
  StageBuilder(const StageContext& context, int number)
      : context_(context), graph_(context.graph), number_(number) {}

  Stage build(NodeId id, TensorId target) {
    const Node& node = graph_[id];
    Stage stage{
        .buffer = target, .subscripts = {}, .axes = {}, .reduced = {}, .combiner = {}, .value = {}};
    Position position;
    for (const Index& size : node.shape) position.push_back(new_axis(size, stage.axes));
    stage.subscripts = position;
    if (context_.tensor[id] != target) {
      stage.value = read(id, position, {});
    } else if (node.op == Op::Scan) {
      nodes_.insert(id);
      const Index& along = position[node.axes[0]];
      stage.value = read(node.operands[0], position, {});
      if (std::erase(stage.axes, along) == 0) return stage;
      stage.value = as_running(widened(stage.value), node.combiner);
      stage.reduced = {along};
      stage.combiner = node.combiner;
      stage.kind = StageKind::Scan;
    } else if (node.op == Op::Sort) {
      nodes_.insert(id);
      const bool has_order = std::erase(stage.axes, position.back()) > 0;
      stage.value =
          has_order ? read(node.operands[0], position, {}) : integer_literal(node.dtype, 0);
      if (!has_order) return stage;
      stage.reduced = {position.back()};
      stage.kind = StageKind::Sort;
    } else if (node.op == Op::Reduce || node.op == Op::Dot) {
      nodes_.insert(id);
      stage.combiner = node.combiner;
      stage.value = node.op == Op::Dot ? dot_term(node, position, stage.reduced)
                                       : reduced_term(node, position, stage.reduced);
      if (node.op == Op::Dot) stage.kind = StageKind::Contraction;
      if (product(extents_of(stage.reduced)) == 0) {
        stage.reduced.clear();
        stage.value = identity_of(node.combiner, node.dtype);
      }
      if (stage.reduced.empty()) {
        stage.combiner.reset();
        stage.kind = StageKind::Plain;
        stage.value = unrounded_cast(stage.value, node.dtype);
      }
    } else {
      stage.value = compute(id, position, {});
    }
    return stage;
  }

  Stage build_scatter(NodeId id, TensorId target) {
    const Node& node = graph_[id];
    nodes_.insert(id);
    Stage stage{
        .buffer = target, .subscripts = {}, .axes = {}, .reduced = {}, .combiner = {}, .value = {}};
    Position position;
    for (const Index& size : graph_[node.operands[1]].shape) {
      const bool is_subscript = std::ranges::count(node.axes, std::ssize(position)) > 0;
      position.push_back(new_axis(size, is_subscript ? stage.axes : stage.reduced));
    }
    const Position to = subscripts(id, 2, position, {});
    Position fixed = to;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (node.axes[axis] >= 0) continue;
      // Updates that a slice places cannot hit each other, and so need no order.
      const auto along = std::ranges::find_if(
          stage.reduced, [&](const Index& p) { return is_slice_along(to[axis], p); });
      if (along != stage.reduced.end()) {
        stage.axes.push_back(*along);
        stage.reduced.erase(along);
      } else if (mentions_variables(to[axis])) {
        fixed[axis] = 0;
      }
    }
    std::ranges::sort(stage.axes, {},
                      [&](const Index& p) { return std::ranges::find(position, p); });
    stage.subscripts = fixed;
    stage.value =
        with_gathered({.kind = ExprKind::Update,
                       .dtype = node.dtype,
                       .op = node.combiner,
                       .operands = {read(node.operands[1], position, {})},
                       .indices = {flatten(to, node.shape) - flatten(fixed, node.shape)}});
    return stage;
  }

  [[nodiscard]] std::vector<NodeId> nodes() const { return {nodes_.begin(), nodes_.end()}; }

 private:
  Index new_axis(const Index& size, Axes& axes) {
    if (size == 1) return 0;
    return axes.emplace_back(variable(fmt::format("${}_{}", number_, axis_count_++), size));
  }

  Expr reduced_term(const Node& node, Position position, Axes& reduced) {
    const NodeId x = node.operands[0];
    for (const int axis : node.axes) position[axis] = new_axis(graph_[x].shape[axis], reduced);
    const Expr term = widened(read(x, position, {}));
    const bool is_product = !reduced.empty() && is_lone_product(x);
    return is_product && may_share_rounding(graph_[x], node) ? in_form(Form::Unrounded, term)
                                                             : term;
  }

  Expr dot_term(const Node& node, const Position& position, Axes& reduced) {
    const Shape& right_shape = graph_[node.operands[1]].shape;
    const auto batch = std::ssize(right_shape) - depth_rank(node) - 1;
    Position depth;
    for (const Index& size : std::span(right_shape).subspan(batch, depth_rank(node)))
      depth.push_back(new_axis(size, reduced));
    const Position left = joined({position.begin(), position.end() - 1}, depth);
    const Position right =
        joined(joined({position.begin(), position.begin() + batch}, depth), {position.back()});
    return widened(read(node.operands[0], left, {})) * widened(read(node.operands[1], right, {}));
  }

  /// Node `id` at `position`. Where `guard` fails, the position may be out of range.
  Expr read(NodeId id, const Position& position, const Guard& guard) {
    Digest key;
    key.add(id);
    for (const Index& e : joined(position, guard)) key.add(Polynomial::digest(e));
    if (auto found = known_.find(key); found != known_.end()) return found->second;

    const Node& node = graph_[id];
    Expr value;
    if (is_empty(node)) {
      value = integer_literal(node.dtype, 0);  // Never used, and no stage writes it.
    } else if (context_.tensor[id] < 0) {
      value = compute(id, position, guard);
    } else {
      const Slot& slot = context_.tensors[context_.tensor[id]];
      value = unrounded_cast(with_gathered({.kind = ExprKind::Load,
                                            .dtype = slot.dtype,
                                            .number = context_.tensor[id],
                                            .indices = position,
                                            .guard = guard}),
                             node.dtype);
    }
    return known_[key] = value;
  }

  Expr compute(NodeId id, const Position& position, const Guard& guard) {
    const Node& node = graph_[id];
    // Equal constants share one node, whatever their origins, so no stage lists them as its own.
    if (!node.operands.empty() && node.op != Op::Broadcast && !context_.is_uniform[id])
      nodes_.insert(id);
    if (is_view(node.op)) {
      const NodeId x = node.operands[0];
      return read(x, viewed_position(node, graph_[x].shape, position), guard);
    }
    switch (node.op) {
      case Op::Constant:
        if (const auto width = field_width(node))
          return cast(position_value(flatten(position, node.shape) * *width), node.dtype);
        return first_element(node.tensor);
      case Op::Iota:
        return position_value(position[0]);
      case Op::Sizes:
        return sizes(node, flatten(position, node.shape));
      case Op::Concat:
        return concat(node, position, guard);
      case Op::Gather:
        return read(node.operands[0], subscripts(id, 1, position, guard), guard);
      BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
        return elementwise(id, position, guard);
      // These are in memory, or have stages of their own, or were taken above.
      case Op::Input:
      case Op::Scatter:
      case Op::Scan:
      case Op::Sort:
      case Op::Reduce:
      case Op::Dot:
      BRAZE_CASES(BRAZE_HOST_OPS)
      BRAZE_CASES(BRAZE_VIEW_OPS)
        break;
    }
    internal_error("{} cannot be computed within an expression", info(node.op).name);
  }

  Expr elementwise(NodeId id, const Position& position, const Guard& guard) {
    const Node& node = graph_[id];
    if (node.op == Op::Bitcast) return bitcast(read(node.operands[0], position, guard), node.dtype);
    if (node.op != Op::Cast) return unrounded_cast(arithmetic(id, position, guard), node.dtype);
    const Expr x = read(node.operands[0], position, guard);
    if (node.dtype == DType::I32 && x->kind == ExprKind::Load &&
        has_seven_bits(graph_, node.operands[0]))
      return in_form(Form::SevenBits, cast(x, node.dtype));
    const bool rounds = is_half(node.dtype) && is_explicit_cast(node);
    return rounds ? cast(x, node.dtype) : unrounded_cast(x, node.dtype);
  }

  Expr arithmetic(NodeId id, const Position& position, const Guard& guard) {
    const Node& node = graph_[id];
    std::vector<Expr> x;
    x.reserve(node.operands.size());
    for (const NodeId operand : node.operands) {
      const Expr value = read(operand, position, guard);
      // An op that `jumps`, such as a comparison, gets its halves rounded, because its other
      // operand may have been rounded by a store.
      x.push_back(jumps(node.op) ? cast(value, arithmetic_type(value->dtype)) : widened(value));
    }
    if (const auto fused = multiply_add(node, x)) return *fused;
    if ((node.op == Op::Div || node.op == Op::Rem) && is_integer(node.dtype)) {
      x[1] = Expr({.kind = ExprKind::SafeDivisor,
                   .dtype = node.dtype,
                   .operands = {guarded(x[1], guard, 1)},
                   .number = id});
    }
    if (node.op == Op::Exp && is_centred_on_maximum(graph_, graph_[node.operands[0]]))
      return in_form(Form::UpToOne, apply(Op::Exp, {x[0]}));
    return braze::apply(node.op, std::move(x));
  }

  /// The sum or difference `node`, with operands `x`, as an Fma if either operand is a lone
  /// product. It is an Fma even where it must round twice, so that a kernel has the same schedules
  /// at every precision.
  [[nodiscard]] std::optional<Expr> multiply_add(const Node& node,
                                                 const std::vector<Expr>& x) const {
    if (node.op != Op::Add && node.op != Op::Sub) return std::nullopt;
    const auto product =
        std::ranges::find_if(node.operands, [&](NodeId id) { return is_lone_product(id); });
    if (product == node.operands.end()) return std::nullopt;
    const auto signed_term = [&](const Expr& e) { return node.op == Op::Add ? e : -e; };
    const Expr sum = product == node.operands.begin() ? fma(x[0][0], x[0][1], signed_term(x[1]))
                                                      : fma(signed_term(x[1][0]), x[1][1], x[0]);
    return may_share_rounding(graph_[*product], node) ? sum : in_form(Form::RoundsTwice, sum);
  }

  /// Whether `id` is a float multiplication that is used once and not stored. One with several uses
  /// cannot fuse into a sum, since every use must see the same rounding.
  [[nodiscard]] bool is_lone_product(NodeId id) const {
    const Node& node = graph_[id];
    return node.op == Op::Mul && is_float(node.dtype) && !is_empty(node) &&
           context_.use_count[id] == 1 && context_.tensor[id] < 0;
  }

  [[nodiscard]] bool may_share_rounding(const Node& product, const Node& sum) const {
    return context_.precision != Precision::Exact || are_one_operator(product, sum);
  }

  Expr sizes(const Node& node, const Index& offset) {
    Expr value = integer_literal(DType::I64, 0);
    for (int i = 0; i < std::ssize(node.indices); ++i) {
      value = select(condition({i == 0 ? 0 : offset - i}), position_value(node.indices[i]), value);
    }
    return cast(value, node.dtype);
  }

  Expr concat(const Node& node, const Position& position, const Guard& guard) {
    const int axis = node.axes[0];
    std::optional<Expr> value;
    Index end = node.shape[axis];
    for (size_t i = node.operands.size(); i-- > 0;) {
      const Index begin = end - graph_[node.operands[i]].shape[axis];
      const Index before_end = end - 1 - position[axis];
      Position within = position;
      within[axis] = position[axis] - begin;
      Guard inside = guard;
      if (i > 0) inside.push_back(within[axis]);
      if (value) inside.push_back(before_end);
      const Expr part = widened(read(node.operands[i], within, simplify_guard(inside)));
      value = value ? select(condition({before_end}), part, *value) : part;
      end = begin;
    }
    return unrounded_cast(value.value(), node.dtype);
  }

  /// The position in its first operand that the gather or scatter `id` accesses. The operands from
  /// number `first` on are its index tensors.
  Position subscripts(NodeId id, int first, const Position& position, const Guard& guard) {
    const Node& node = graph_[id];
    const Shape& source = graph_[node.operands[0]].shape;
    Position from;
    auto indices = node.operands.begin() + first;
    for (const int axis : node.axes) {
      const Index& size = source[from.size()];
      from.push_back(axis >= 0 ? position[axis]
                               : subscript(id, read(*indices++, position, guard), size, guard));
    }
    return from;
  }

  /// A variable that stands for the checked value of `index`.
  Index subscript(NodeId site, const Expr& index, const Index& size, const Guard& guard) {
    if (index->kind == ExprKind::Literal && index->dtype != DType::U64) {
      const Index fixed = index->number < 0 ? size + index->number : index->number;
      if (prove_nonnegative(fixed) && prove_at_most(fixed, size - 1)) return fixed;
    }
    if (index->kind == ExprKind::Position && index->operands.empty() &&
        graph_[site].op == Op::Scatter) {
      const Index& place = index->indices[0];
      if (prove_nonnegative(place) && prove_at_most(place, size - 1)) return place;
    }
    // A gather whose guard fails may be from an empty axis, and must not report a fault.
    const Index limit = guard.empty() ? size : max(size, 1);
    // A huge unsigned index must not pass for a negative one.
    const Expr wide = index->dtype == DType::U64 ? index : cast(index, DType::I64);
    const Expr checked({.kind = ExprKind::SafeIndex,
                        .dtype = DType::I64,
                        .operands = {guarded(wide, guard, 0)},
                        .number = site,
                        .indices = {limit}});
    const std::string name = fmt::format("$gathered{}", gathered_.size());
    gathered_.emplace(name, checked);
    return variable(name, size);
  }

  /// `x` where `guard` holds, and elsewhere `harmless`, a value that causes no fault.
  Expr guarded(const Expr& x, const Guard& guard, int harmless) {
    return select(condition(guard), x, harmless);
  }

  Expr position_value(const Index& e) {
    return with_gathered({.kind = ExprKind::Position, .dtype = DType::I64, .indices = {e}});
  }

  Expr condition(const Guard& guard) {
    return with_gathered({.kind = ExprKind::Holds, .dtype = DType::Bool, .guard = guard});
  }

  /// Builds `node`, with an operand for each gathered subscript that its indices or guard mention.
  Expr with_gathered(ExprNode node) {
    Substitution renamed;
    for (const Index& e : joined(node.indices, node.guard)) {
      for_each_atom(e, [&](const AtomRef& atom) {
        const auto found = gathered_.find(atom->name);
        if (found == gathered_.end() || renamed.contains(atom->name)) return;
        renamed.emplace(atom->name,
                        gathered(static_cast<int>(node.operands.size()), atom->args[0]));
        node.operands.push_back(found->second);
      });
    }
    node.indices = substitute(node.indices, renamed);
    node.guard = substitute(node.guard, renamed);
    return Expr(std::move(node));
  }

  const StageContext& context_;
  const Graph& graph_;
  int number_;
  int axis_count_ = 0;
  std::unordered_map<Digest, Expr, DigestHash> known_;
  std::map<std::string, Expr> gathered_;
  std::set<NodeId> nodes_;
};

}  // namespace

std::optional<int> field_width(const Node& constant) {
  const int64_t count = constant.tensor.size();
  if (constant.dtype != DType::U8 || (count != 2 && count != 4)) return std::nullopt;
  const auto width = static_cast<int>(8 / count);
  for (int64_t i = 0; i < count; ++i) {
    if (constant.tensor.integer(i) != i * width) return std::nullopt;
  }
  return width;
}

BuiltStage build_stage(const StageContext& context, int number, NodeId id, TensorId target) {
  StageBuilder builder(context, number);
  return {builder.build(id, target), builder.nodes()};
}

BuiltStage build_scatter_stage(const StageContext& context, int number, NodeId id,
                               TensorId target) {
  StageBuilder builder(context, number);
  return {builder.build_scatter(id, target), builder.nodes()};
}

}  // namespace braze
