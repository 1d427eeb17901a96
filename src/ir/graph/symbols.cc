#include "ir/graph/symbols.h"

#include <algorithm>
#include <map>

#include "ir/diagnostics.h"

namespace braze {
namespace {

using Visit = std::function<void(const Index&)>;

bool is_defined_at_start(const Node& node) {
  return node.op == Op::Input || node.op == Op::Setting;
}

/// Visits the indices of `graph` that belong to no node.
void for_each_own_index(const Graph& graph, const Visit& visit) {
  for (const Requirement& requirement : graph.requirements) visit(requirement.slack);
  std::ranges::for_each(graph.sizes, visit);
}

class ScopeChecker {
 public:
  void define(const Index& symbol) {
    if (!visible_.emplace(name_of(symbol), symbol).second)
      refuse("the size '{}' is defined twice", given_name(*as_atom(symbol)));
  }

  /// Uses up the checker, since a region's symbols end with it.
  void check(const Graph& graph, bool is_region) && {
    for (const Node& node : graph.nodes) {
      if (is_defined_at_start(node) && !node.defines.empty() && is_region)
        refuse("a region's input or setting defines a size");
      std::ranges::for_each(node.shape, [&](const Index& e) { use(e); });
      if (node.op == Op::While) {
        check_loop(node);
        continue;
      }
      std::ranges::for_each(node.indices, [&](const Index& e) { use(e); });
      for (const auto& region : node.regions) ScopeChecker(*this).check(*region, true);
      if (is_defined_at_start(node)) continue;
      for (const Index& symbol : node.defines) define(symbol);
    }
    for_each_own_index(graph, [&](const Index& e) { use(e); });
  }

 private:
  void check_loop(const Node& loop) {
    for (const Index& initial : std::span(loop.indices).subspan(1)) use(initial);
    for (const Index& symbol : exported_symbols(loop)) define(symbol);
    ScopeChecker body = *this;
    body.define(loop.defines[0]);
    body.use(loop.indices[0]);
    std::move(body).check(*loop.regions[0], true);
  }

  void use(const Index& e) const {
    for_each_atom(e, [&](const AtomRef& atom) {
      if (atom->kind != AtomKind::Symbol) return;
      const auto found = visible_.find(atom->name);
      if (found != visible_.end() && as_atom(found->second)->digest == atom->digest) return;
      refuse("dimension '{}' is not the size of any input's axis, or differs from it in range",
             given_name(*atom));
    });
  }

  std::map<std::string, Index> visible_;
};

}  // namespace

void add_symbols(const Index& e, SymbolNames& names) {
  if (e.constant()) return;
  for_each_atom(e, [&](const AtomRef& atom) {
    if (atom->kind == AtomKind::Symbol) names.insert(atom->name);
  });
}

bool mentions_only(const Index& e, const SymbolNames& known) {
  bool only = true;
  for_each_atom(e, [&](const AtomRef& atom) {
    only = only && (atom->kind != AtomKind::Symbol || known.contains(atom->name));
  });
  return only;
}

SymbolNames names_of(std::span<const Index> symbols) {
  SymbolNames names;
  for (const Index& symbol : symbols) names.insert(name_of(symbol));
  return names;
}

std::vector<Index> symbols_of(const Graph& graph) {
  std::vector<Index> symbols;
  SymbolNames seen;
  const auto add = [&](const Index& size) {
    const Atom* atom = as_atom(size);
    if (atom && atom->kind == AtomKind::Symbol && seen.insert(atom->name).second)
      symbols.push_back(size);
  };
  for (const Port& input : graph.inputs) {
    std::ranges::for_each(graph[input.node].shape, add);
    std::ranges::for_each(graph[input.node].defines, add);
  }
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Setting) add(node.defines[0]);
  }
  return symbols;
}

std::vector<Index> input_symbols(const Graph& graph) {
  std::vector<Index> symbols = symbols_of(graph);
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Setting) std::erase(symbols, node.defines[0]);
  }
  return symbols;
}

std::vector<Index> computed_symbols(const Graph& graph) {
  std::vector<Index> symbols;
  SymbolNames seen;
  for_each_node(graph, [&](const Node& node) {
    for (const Index& symbol : node.defines) {
      if (!is_defined_at_start(node) && seen.insert(name_of(symbol)).second)
        symbols.push_back(symbol);
    }
  });
  return symbols;
}

std::span<const Index> exported_symbols(const Node& node) {
  return std::span(node.defines).subspan(node.op == Op::While ? 1 : 0);
}

void add_free_symbols(const Node& node, SymbolNames& names) {
  SymbolNames inner;
  const Visit add = [&](const Index& e) { add_symbols(e, node.regions.empty() ? names : inner); };
  std::ranges::for_each(node.shape, add);
  std::ranges::for_each(node.indices, add);
  for (const auto& region : node.regions) {
    for (const Node& part : region->nodes) add_free_symbols(part, inner);
    for_each_own_index(*region, add);
    for (const Node& part : region->nodes) {
      for (const Index& symbol : exported_symbols(part)) inner.erase(name_of(symbol));
    }
  }
  for (const Index& symbol : node.defines) inner.erase(name_of(symbol));
  names.merge(inner);
}

void check_scopes(const Graph& graph) {
  ScopeChecker checker;
  for (const Index& symbol : symbols_of(graph)) checker.define(symbol);
  std::move(checker).check(graph, false);
}

std::vector<bool> needed_nodes(const Graph& graph, std::span<const NodeId> wanted,
                               const std::function<void(NodeId)>& reach) {
  std::vector<bool> is_needed(graph.size());
  for (const NodeId id : wanted) is_needed[id] = true;
  const bool has_definitions = std::ranges::any_of(
      graph.nodes, [](const Node& node) { return !exported_symbols(node).empty(); });
  SymbolNames symbols;
  for_each_own_index(graph, [&](const Index& e) { add_symbols(e, symbols); });
  const auto is_used = [&](const Index& symbol) { return symbols.contains(name_of(symbol)); };
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (!is_needed[id] && std::ranges::none_of(exported_symbols(node), is_used)) continue;
    is_needed[id] = true;
    if (reach) reach(id);
    for (const NodeId operand : node.operands) is_needed[operand] = true;
    if (has_definitions) add_free_symbols(node, symbols);
  }
  return is_needed;
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& region : node.regions) for_each_node(*region, visit);
  }
}

Node map_indices(Node node, const std::function<Index(const Index&)>& change) {
  for (auto* list : {&node.shape, &node.indices})
    std::ranges::transform(*list, list->begin(), change);
  for (auto& region : node.regions) region = std::make_shared<Graph>(map_indices(*region, change));
  return node;
}

Graph map_indices(Graph graph, const std::function<Index(const Index&)>& change) {
  for (Node& node : graph.nodes) node = map_indices(std::move(node), change);
  for (Requirement& requirement : graph.requirements) requirement.slack = change(requirement.slack);
  std::ranges::transform(graph.sizes, graph.sizes.begin(), change);
  return graph;
}

}  // namespace braze
