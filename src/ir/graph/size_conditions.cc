// Each condition is written as the builder writes it. So when a built graph is printed and parsed,
// most conditions match a requirement that it already states, and are not added twice.

#include "ir/diagnostics.h"
#include "ir/graph/node_rules.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

class Conditions {
 public:
  Conditions(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  std::vector<Requirement> find() && {
    for (const Index& size : node_.shape) at_most(0, size);
    if (!node_.operands.empty() && !is_elementwise(node_.op)) of_op(operand(0), node_.shape);
    if (node_.op == Op::While) in_range(node_.defines[0], 0);
    for (size_t i = 1; node_.op == Op::While && i < node_.defines.size(); ++i)
      in_range(node_.defines[i], node_.indices[i]);
    return std::move(found_);
  }

  std::vector<Requirement> find_within(const Graph& region) && {
    if (node_.op == Op::While) in_range(node_.defines[0], node_.defines[0] + 1);
    for (size_t i = 0; const Index& symbol : exported_symbols(node_))
      in_range(symbol, region.sizes[i++]);
    return std::move(found_);
  }

 private:
  void in_range(const Index& symbol, const Index& value) {
    const auto [low, high] = interval_of(symbol);
    if (low != Interval::kNoMin) at_most(low, value);
    if (high != Interval::kNoMax) at_most(value, high);
  }

  [[nodiscard]] const Shape& operand(size_t i) const { return graph_[node_.operands[i]].shape; }

  void add(const Index& slack, const std::string& what) {
    if (prove_nonnegative(slack)) return;
    if (prove_at_most(slack, -1)) refuse("it needs {}", what);
    const std::string_view name = node_.origin.empty() ? info(node_.op).name : node_.origin;
    found_.push_back({slack, fmt::format("{} needs {}", name, what)});
  }

  void at_most(const Index& a, const Index& b) { add(b - a, fmt::format("{} <= {}", a, b)); }

  void equal(const Index& a, const Index& b) {
    if (a != b) add(equality_slack(a, b), fmt::format("{} == {}", a, b));
  }

  void at_most_unless_empty(const Index& count, const Index& a, const Index& b) {
    add(max(b - a, -count), fmt::format("{} <= {}", a, b));
  }

  void of_op(const Shape& x, const Shape& shape) {
    switch (node_.op) {
      case Op::Reshape:
        return equal(product(x), product(shape));
      case Op::Broadcast:
        for (size_t axis = 0; axis < x.size(); ++axis) stretches(x[axis], shape[axis]);
        return;
      case Op::Slice:
        return of_slice(x[node_.axes[0]], shape[node_.axes[0]]);
      case Op::Strided:
        return of_strided(x, shape);
      case Op::Concat:
        return of_concat(shape, node_.axes[0]);
      case Op::Gather:
        return of_subscripts(x, shape);
      case Op::Scatter:
        return of_subscripts(x, operand(1));
      case Op::Dot:
        return of_product(x, operand(1), shape);
      case Op::Sort:
        return at_most(shape.back(), int64_t{UINT32_MAX});
      case Op::Transpose:
      case Op::Scan:
      case Op::Reduce:
      BRAZE_CASES(BRAZE_HOST_OPS)
      BRAZE_CASES(BRAZE_SOURCE_OPS)
      BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
        return;
    }
  }

  void stretches(const Index& from, const Index& to) {
    if (from == 1 || from == to) return;
    add(max(equality_slack(from, to), equality_slack(from, 1)),
        fmt::format("{} to be {} or 1, to broadcast", from, to));
  }

  /// Requires each divisor in the node's indices to be positive, as the index algebra assumes,
  /// unless `count` is 0.
  void of_divisors(const Index& count) {
    for (const Index& index : node_.indices) {
      for_each_atom(index, [&](const AtomRef& atom) {
        if (atom->kind == AtomKind::Div || atom->kind == AtomKind::Mod)
          at_most_unless_empty(count, 1, atom->args[1]);
      });
    }
  }

  void of_slice(const Index& size, const Index& count) {
    const Index& start = node_.indices[0];
    const Index last = start + (count - 1) * node_.step;
    at_most_unless_empty(count, 0, node_.step > 0 ? start : last);
    at_most_unless_empty(count, node_.step > 0 ? last : start, size - 1);
    of_divisors(count);
  }

  void of_strided(const Shape& x, const Shape& shape) {
    Shape last(x.size(), 0);
    for (size_t i = 0; i < shape.size(); ++i) {
      at_most(0, node_.indices[i]);
      last[node_.axes[i]] = last[node_.axes[i]] + (shape[i] - 1) * node_.indices[i];
    }
    const Index count = product(shape);
    for (size_t axis = 0; axis < x.size(); ++axis)
      at_most_unless_empty(count, last[axis], x[axis] - 1);
    of_divisors(count);
  }

  void of_concat(const Shape& shape, size_t joined) {
    Index total = 0;
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      total = total + operand(i)[joined];
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (axis != joined) equal(operand(i)[axis], shape[axis]);
      }
    }
    equal(total, shape[joined]);
  }

  void of_subscripts(const Shape& x, const Shape& positions) {
    for (size_t axis = 0; axis < x.size(); ++axis) {
      if (const int source = node_.axes[axis]; source >= 0) {
        at_most(positions[source], x[axis]);
      } else {
        // A bad index is replaced by 0, so that element has to exist.
        at_most_unless_empty(product(positions), 1, x[axis]);
      }
    }
  }

  void of_product(const Shape& a, const Shape& b, const Shape& shape) {
    const size_t depth = depth_rank(node_);
    for (size_t back = depth; back > 0; --back) equal(a[a.size() - back], b[b.size() - back - 1]);
    for (size_t axis = 0; axis + depth + 1 < b.size(); ++axis) equal(a[axis], b[axis]);
    for (size_t axis = 0; axis + depth < a.size(); ++axis) equal(a[axis], shape[axis]);
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<Requirement> found_;
};

}  // namespace

std::vector<Requirement> size_conditions(const Graph& graph, NodeId id) {
  return Conditions(graph, graph[id]).find();
}

std::vector<Requirement> region_conditions(const Graph& graph, NodeId id, size_t region) {
  return Conditions(graph, graph[id]).find_within(*graph[id].regions[region]);
}

}  // namespace braze
