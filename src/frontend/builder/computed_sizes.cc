#include "frontend/builder/computed_sizes.h"

#include <algorithm>

#include "braze/primitives.h"
#include "frontend/builder/builder.h"
#include "frontend/builder/contents.h"
#include "ir/dtype.h"
#include "ir/graph/regions.h"
#include "ir/undecided.h"
#include "support/sizes.h"

namespace braze {
namespace {

/// One element of a node, in row-major order.
struct Element {
  NodeId node;
  int64_t position;
};

/// Follows the elements of a small tensor back through shape arithmetic. An element that sizes do
/// not decide is a placeholder symbol, so that a shape with one such entry keeps its other entries.
class Tracer {
 public:
  explicit Tracer(const Graph& graph) : graph_(graph) {}

  const std::vector<Index>& elements(NodeId id, int depth = 0) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    const Node& node = graph_[id];
    const auto folded = depth < kDeepest ? fold(node, depth) : std::nullopt;
    const bool only_moves = is_elementwise(node.op)
                                ? node.op == Op::Cast && node.dtype == DType::I64
                                : node.op != Op::Reduce;
    std::vector<Index> result;
    for (int64_t i = 0; i < Polynomial::offset(product(node.shape)); ++i) {
      const bool stays = folded && (only_moves || !is_unknown((*folded)[i]));
      result.push_back(stays ? (*folded)[i] : placeholder({id, i}));
    }
    return known_[id] = std::move(result);
  }

  /// The element that `e` stands for, or null if `e` is a formula of sizes.
  [[nodiscard]] const Element* source_of(const Index& e) const {
    const Atom* atom = as_atom(e);
    const auto found = atom != nullptr ? sources_.find(atom->name) : sources_.end();
    return found == sources_.end() ? nullptr : &found->second;
  }

 private:
  static constexpr int kDeepest = 64;

  std::optional<std::vector<Index>> fold(const Node& node, int depth) {
    if (auto contents = contents_of(node)) return contents;
    // A list that is too long to be folded, such as the sizes of a split into single elements.
    if (node.op == Op::Constant && node.dtype == DType::I64) {
      const auto numbers = node.tensor.elements<int64_t>();
      return {{numbers.begin(), numbers.end()}};
    }
    const auto is_followed = [&](NodeId id) {
      return is_small(graph_[id]) && !is_float(graph_[id].dtype) && graph_[id].dtype != DType::U64;
    };
    if (!has_foldable_contents(node) || !std::ranges::all_of(node.operands, is_followed))
      return std::nullopt;
    std::vector<std::vector<Index>> operands;
    operands.reserve(node.operands.size());
    for (const NodeId id : node.operands) operands.push_back(elements(id, depth + 1));
    return contents_from(graph_, node, operands);
  }

  Index placeholder(const Element& element) {
    const std::string name = fmt::format("$element{}", sources_.size());
    sources_.emplace(name, element);
    return symbol(name, {});
  }

  [[nodiscard]] bool is_unknown(const Index& e) const {
    bool found = false;
    for_each_atom(e, [&](const AtomRef& atom) { found = found || sources_.contains(atom->name); });
    return found;
  }

  const Graph& graph_;
  std::map<NodeId, std::vector<Index>> known_;
  std::map<std::string, Element> sources_;
};

/// `x` as a vector, in a node whose shape is plain numbers.
NodeId listed(const Value& x) {
  constexpr int64_t kMostSizes = 1 << 16;
  const auto count = product(x.shape()).constant();
  if (is_float(x.dtype()) || !count || *count > kMostSizes)
    refuse_until_fixed("sizes must be integers, and a fixed number of them, not {}", type_of(x));
  Builder& builder = Builder::of(x);
  if (builder.node(x).shape == Shape{*count}) return builder.id(x);
  return builder.id(builder.add({Op::Reshape, x.dtype(), {*count}, {builder.id(x)}}));
}

Digest formula_of(Builder& builder, NodeId last) {
  std::vector<Digest>& formulas = builder.computed_sizes().formulas;
  for (auto id = static_cast<NodeId>(formulas.size()); id <= last; ++id) {
    const Node& node = builder.graph()[id];
    Digest digest = digest_of(node);
    for (const NodeId operand : node.operands) digest.add(formulas[operand]);
    if (node.op == Op::Constant && is_small(node)) {
      digest.add(node.tensor.bytes());
    } else if (node.op == Op::Constant || node.op == Op::Input || is_host(node.op)) {
      digest.add(id);
    }
    formulas.push_back(digest.add(is_explicit_cast(node) ? 1 : 0));
  }
  return formulas[last];
}

}  // namespace

std::vector<std::optional<Index>> known_sizes(const Value& x) {
  const NodeId list = listed(x);
  const Builder& builder = Builder::of(x);
  Tracer tracer(builder.graph());
  std::vector<std::optional<Index>> sizes;
  for (const Index& e : tracer.elements(list))
    sizes.push_back(tracer.source_of(e) ? std::nullopt : std::optional(builder.facts().resolve(e)));
  return sizes;
}

std::vector<Index> sizes_of(const Value& x, Interval range) {
  const NodeId list = listed(x);
  Builder& builder = Builder::of(x);
  Tracer tracer(builder.graph());
  std::vector<Index> sizes = tracer.elements(list);
  Node read = host_node(Op::SizeOf);
  std::vector<Value> parts;
  for (Index& size : sizes) {
    const Element* source = tracer.source_of(size);
    if (source == nullptr) continue;
    const Digest key =
        formula_of(builder, source->node).add(source->position).add(range.min).add(range.max);
    const auto [entry, is_new] = builder.computed_sizes().symbols.try_emplace(key);
    if (is_new) {
      entry->second = read.defines.emplace_back(builder.new_symbol("n", range));
      const Value whole = builder.value(listed(builder.value(source->node)));
      // A huge unsigned size must not pass for a negative one.
      const Value part = slice(whole, 0, source->position, 1);
      parts.push_back(
          cast(part.dtype() == DType::U64 ? minimum(part, INT64_MAX) : part, DType::I64));
    }
    size = entry->second;
  }
  if (!parts.empty()) {
    read.operands = {builder.id(concat(parts, 0))};
    builder.add(std::move(read));
  }
  return builder.facts().resolve(sizes);
}

std::vector<Index> sizes_unless_unset(const Value& x, const Value& meant) {
  const Value spelt_out = where(equal(x, -1), meant, x);
  std::vector<Index> sizes;
  for (const std::optional<Index>& known : known_sizes(x))
    sizes.push_back(known ? *known : size_from(slice(spelt_out, 0, std::ssize(sizes), 1)));
  return sizes;
}

std::vector<Index> saturated_sizes_of(const Value& x) {
  const std::vector<std::optional<Index>> known = known_sizes(x);
  const Value list = cast(Builder::of(x).value(listed(x)), DType::I64);
  const bool is_known = std::ranges::all_of(known, &std::optional<Index>::has_value);
  std::vector<Index> sizes = sizes_of(
      is_known ? list : minimum(maximum(list, -kLargestComputedSize), kLargestComputedSize), {});
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = known[i].value_or(sizes[i]);
  return sizes;
}

Index size_from(const Value& x, Interval range) {
  if (!Builder::of(x).facts().assume_equal(product(x.shape()), 1))
    refuse("one number was expected, not {}", type_of(x));
  return sizes_of(reshape(x, {}), range)[0];
}

}  // namespace braze
