#pragma once

// Where a graph's symbols get their values, and what depends on them.

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

using SymbolNames = std::set<std::string>;

/// Adds to `names` the symbols that `e` mentions.
void add_symbols(const Index& e, SymbolNames& names);
/// Whether `e` mentions no symbols but `known`.
bool mentions_only(const Index& e, const SymbolNames& known);
SymbolNames names_of(std::span<const Index> symbols);

/// The symbols that have values when a run starts, in order of appearance: the inputs' dimensions
/// and elements, and then the settings.
std::vector<Index> symbols_of(const Graph& graph);
/// The same, without the settings.
std::vector<Index> input_symbols(const Graph& graph);
/// The symbols that get their values during a run, at any depth. Each is listed once.
std::vector<Index> computed_symbols(const Graph& graph);
/// The symbols that `node` defines for the nodes after it.
std::span<const Index> exported_symbols(const Node& node);
/// Adds to `names` the symbols that `node` needs from before it, for its regions too.
void add_free_symbols(const Node& node, SymbolNames& names);

/// Throws Error unless each symbol is used only where it is visible, with its one range.
void check_scopes(const Graph& graph);

/// Marks what has to be computed for `wanted`, and for the graph's requirements and `sizes`. It
/// goes from the last node to the first, and calls `reach` with each needed node before it reads
/// that.
std::vector<bool> needed_nodes(const Graph& graph, std::span<const NodeId> wanted,
                               const std::function<void(NodeId)>& reach = {});

/// Calls `visit` with each node of `graph`, and of the regions in it.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

/// `graph` with each of its indices passed through `change`, in its regions too. The symbols that
/// nodes define stay.
Graph map_indices(Graph graph, const std::function<Index(const Index&)>& change);
Node map_indices(Node node, const std::function<Index(const Index&)>& change);

}  // namespace braze
