#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <unordered_map>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/node_rules.h"
#include "ir/graph/symbols.h"
#include "ir/limits.h"
#include "ir/text/elements.h"
#include "ir/text/graph_text.h"
#include "ir/text/index_parser.h"
#include "ir/text/migration.h"
#include "ir/text/syntax.h"

namespace braze {
namespace text {
namespace {

Op parse_op(Scanner& line) {
  for (size_t number = 0; number < kOps.size(); ++number) {
    if (line.accept(kOps[number].name)) return static_cast<Op>(number);
  }
  line.refuse_for_lack_of("an op");
}

DType parse_dtype(Scanner& line) {
  for (const DType dtype : kAllDTypes) {
    if (line.accept(name_of(dtype))) return dtype;
  }
  line.refuse_for_lack_of("a dtype");
}

/// Parses a list in square brackets, calling `item` to parse each entry.
template <typename Item>
auto parse_list(Scanner& line, Item item) {
  std::vector<decltype(item())> items;
  line.expect("[");
  while (!line.accept("]")) {
    if (!items.empty() && !line.accept(",")) line.refuse_for_lack_of("',' or ']'");
    items.push_back(item());
  }
  return items;
}

int parse_axis(Scanner& line) {
  const int64_t axis = line.integer();
  if (axis < -1 || axis >= static_cast<int64_t>(kMostAxes)) refuse("{} is not an axis", axis);
  return static_cast<int>(axis);
}

int parse_operator_number(Scanner& line) {
  const int64_t number = line.integer();
  if (number < 1 || number > INT32_MAX / 2) refuse("{} is not an operator's number", number);
  return static_cast<int>(number);
}

using Filler = std::function<void(Tensor&)>;

Tensor parse_elements(Scanner& line, const Node& node, const Filler& fill) {
  const auto elements = parse_list(line, [&] { return line.numeral(); });
  const bool is_elided = elements == std::vector{kElided};
  if (is_elided && !fill)
    refuse("this constant's elements were left out, as a dump leaves out those of a large one");
  std::vector<int64_t> shape;
  for (const Index& size : node.shape) {
    if (!size.constant()) refuse("a constant needs a fixed shape");
    shape.push_back(*size.constant());
  }
  if (is_elided) {
    Tensor tensor(node.dtype, shape);
    fill(tensor);
    return tensor;
  }
  // Check the count before allocating, so that the text's length bounds the memory.
  if (product(node.shape) != std::ssize(elements))
    refuse("{} does not have {} elements", type_of(node), elements.size());
  Tensor tensor(node.dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) read_element(elements[i], tensor, i);
  return tensor;
}

/// Appends to the graph's requirements those of `conditions` that it does not state.
void add_conditions(Graph& graph, std::vector<Requirement> conditions) {
  std::set<Digest> stated;
  for (const auto& [slack, message] : graph.requirements) stated.insert(Polynomial::digest(slack));
  for (Requirement& condition : conditions) {
    if (stated.insert(Polynomial::digest(condition.slack)).second)
      graph.requirements.push_back(std::move(condition));
  }
}

/// Checks node `id`, and adds what it needs to `conditions`, or to its own regions.
void check_node(Graph& graph, NodeId id, std::vector<Requirement>& conditions) {
  check_form(graph, id);
  std::ranges::move(size_conditions(graph, id), std::back_inserter(conditions));
  for (size_t i = 0; i < graph[id].regions.size(); ++i) {
    Graph region = *graph[id].regions[i];
    add_conditions(region, region_conditions(graph, id, i));
    graph.nodes[id].regions[i] = std::make_shared<Graph>(std::move(region));
  }
}

/// The graph, or a region, as far as it has been read.
struct Block {
  Graph graph;
  /// The node that each label, such as %3, stands for.
  std::unordered_map<int64_t, NodeId> ids;
  /// The input nodes that no port names yet, and their lines.
  std::map<NodeId, int64_t> unnamed_inputs;
  std::set<std::string> input_names, output_names;
  std::vector<Requirement> conditions;
};

class Parser {
 public:
  Parser(std::string_view text, const DimRanges& dims, Filler fill = {})
      : rest_(text), dims_(dims), fill_(std::move(fill)) {}

  Graph parse() && {
    Graph graph;
    try {
      parse_heading();
      graph = parse_block(/*is_body=*/false);
      check_symbols_are_bound(graph);
      check_scopes(graph);
    } catch (const Error& error) {
      refuse("line {}: {}", std::max<int64_t>(line_number_, 1), error.what());
    }
    for (const auto& [name, range] : dims_) {
      if (!symbols_.contains(name)) refuse("there is no dimension '{}'", name);
    }
    return graph;
  }

 private:
  /// Moves to the next line that is not blank. Returns false at the end of the text.
  bool next_line() {
    if (!line_.at_end()) line_.refuse_for_lack_of("the end of the line");
    while (!rest_.empty() && line_.at_end()) {
      const size_t length = std::min(rest_.find('\n'), rest_.size());
      line_ = Scanner(rest_.substr(0, length));
      rest_.remove_prefix(std::min(length + 1, rest_.size()));
      ++line_number_;
    }
    return !line_.at_end();
  }

  /// Refuses the text, and blames the earlier line `line_number`.
  [[noreturn]] void refuse_at(int64_t line_number, const std::string& cause) {
    line_number_ = line_number;
    refuse("{}", cause);
  }

  void parse_heading() {
    if (!next_line() || !line_.accept(kHeading)) refuse("expected '{} {}'", kHeading, kVersion);
    version_ = line_.integer();
    if (version_ < 1 || version_ > kVersion)
      refuse("the format is {}, and this release reads 1 to {}", version_, kVersion);
  }

  Graph parse_block(bool is_body) {
    Block block;
    while (true) {
      const bool has_line = next_line();
      if (is_body && !has_line) refuse("a region does not end");
      if (!has_line || (is_body && line_.accept("}"))) break;
      parse_statement(block, is_body);
    }
    if (!block.unnamed_inputs.empty())
      refuse_at(block.unnamed_inputs.begin()->second, "no 'input' line gives this input a name");
    add_conditions(block.graph, std::move(block.conditions));
    return std::move(block.graph);
  }

  Graph parse_region() {
    if (++depth_ > kDeepestRegion) refuse("regions are nested more than {} deep", kDeepestRegion);
    line_.expect("{");
    Graph region = parse_block(/*is_body=*/true);
    --depth_;
    return region;
  }

  void parse_statement(Block& block, bool is_body) {
    if (line_.peek() == '%') return parse_node(block);
    if (line_.accept("input")) {
      const Port& port = block.graph.inputs.emplace_back(parse_port(block, block.input_names));
      if (block.unnamed_inputs.erase(port.node) == 0)
        refuse("that node is not an input, or has a name already");
    } else if (line_.accept("output")) {
      block.graph.outputs.push_back(parse_port(block, block.output_names));
      if (!has_elements(block.graph[block.graph.outputs.back().node]))
        refuse("that node has no elements");
      if (!is_body && line_.accept("updates"))
        declare_update(block.graph, line_.quoted(), block.graph.outputs.back());
    } else if (is_body && line_.accept("sizes")) {
      block.graph.sizes = parse_indices();
    } else if (!is_body && line_.accept("symbol")) {
      parse_symbol();
    } else if (line_.accept("require")) {
      block.graph.requirements.push_back(parse_requirement());
    } else {
      line_.refuse_for_lack_of(is_body ? "a node, 'input', 'output', 'sizes', 'require' or '}'"
                                       : "a node, 'symbol', 'input', 'output' or 'require'");
    }
  }

  void parse_symbol() {
    const std::string name = parse_symbol_name(line_);
    DimRange range{.min = line_.peek() == ':' ? Interval::kNoMin : line_.integer()};
    line_.expect(":");
    if (!line_.at_end()) range.max = line_.integer();
    // Only a computed size has no lower bound, and may be negative.
    Index symbol = range.min == Interval::kNoMin
                       ? braze::symbol(name_of(Dim::named(name)), {range.min, range.max})
                       : Dim::named(name, range);
    if (const auto given = dims_.find(name); given != dims_.end()) {
      const auto [low, high] = given->second;
      if (low > range.max || high < range.min)
        refuse("dimension '{}' is outside the range that it has here", name);
      symbol = Dim::named(name, {std::max(low, range.min), std::min(high, range.max)});
    }
    if (!symbols_.emplace(name, symbol).second) refuse("{} is declared twice", quote(name));
    symbol_lines_[name] = line_number_;
  }

  Requirement parse_requirement() {
    const Index slack = parse_index(line_, symbols_);
    for (const char* token : {">=", "0", "else"}) line_.expect(token);
    const std::string message = line_.quoted();
    if (depth_ == 0 && prove_at_most(slack, -1)) refuse("{}, which no sizes satisfy", message);
    return {slack, message};
  }

  Port parse_port(const Block& block, std::set<std::string>& names) {
    const std::string name = line_.quoted();
    if (!names.insert(name).second) refuse("the name {} is taken", quote(name));
    line_.expect("is");
    return {name, parse_use(block)};
  }

  int64_t parse_label() {
    line_.expect("%");
    return line_.magnitude(/*is_negative=*/false);
  }

  NodeId parse_use(const Block& block) {
    const int64_t label = parse_label();
    const auto found = block.ids.find(label);
    if (found == block.ids.end()) refuse("%{} is used before it is defined", label);
    return found->second;
  }

  std::vector<Index> parse_indices() {
    return parse_list(line_, [&] { return parse_index(line_, symbols_); });
  }

  void parse_node(Block& block) {
    const int64_t first_line = line_number_, label = parse_label();
    if (++node_count_ > kMostNodes) refuse("the graph has more than {} nodes", kMostNodes);
    line_.expect(":");
    const DType dtype = parse_dtype(line_);
    const Shape shape = parse_indices();
    if (shape.size() > kMostAxes) refuse("a node has at most {} axes", kMostAxes);
    check_product_is_modest(shape);
    line_.expect("=");
    const bool is_recurrence = version_ == 1 && line_.accept("recur");
    Node node{.op = is_recurrence ? Op::Scan : parse_op(line_), .dtype = dtype, .shape = shape};
    while (line_.peek() == '%') node.operands.push_back(parse_use(block));
    if (!is_recurrence) parse_attributes(node);
    if (line_.accept("within")) node.within = parse_operator_number(line_);
    if (line_.accept("from")) node.origin = line_.quoted();
    if (is_recurrence && depth_ > 0) refuse("a loop cannot be within another");
    for (int i = 0; i < (is_recurrence ? 1 : region_count(node.op)); ++i)
      node.regions.push_back(std::make_shared<Graph>(parse_region()));

    const std::string_view op = is_recurrence ? "recur" : info(node.op).name;
    if (block.ids.contains(label))
      refuse_at(first_line, fmt::format("%{} is defined twice", label));
    if (node.op == Op::Input) block.unnamed_inputs[block.graph.size()] = first_line;
    try {
      const NodeId first = block.graph.size();
      block.ids[label] = is_recurrence ? append_recurrence(block.graph, node)
                                       : append(block.graph, std::move(node));
      for (NodeId id = first; id < block.graph.size(); ++id)
        check_node(block.graph, id, block.conditions);
    } catch (const Error& error) {
      refuse_at(first_line, fmt::format("{} %{}: {}", op, label, error.what()));
    }
  }

  void parse_attributes(Node& node) {
    if (has_combiner(node.op)) {
      line_.expect("by");
      node.combiner = line_.accept(kReplaceName) ? kReplace : parse_op(line_);
    }
    if (has_axes(node.op)) line_.expect("axes");
    if (has_axes(node.op) || (node.op == Op::Dot && line_.accept("axes"))) {
      node.axes = parse_list(line_, [&] { return parse_axis(line_); });
    }
    if (has_indices(node.op)) {
      line_.expect("indices");
      node.indices = parse_indices();
    }
    if (node.op == Op::Slice && line_.accept("step")) node.step = line_.integer();
    if (has_number(node.op)) {
      line_.expect("number");
      node.number = static_cast<int>(std::clamp<int64_t>(line_.integer(), -1, kMostNodes));
    }
    const bool may_define = node.op == Op::Input || (is_host(node.op) && node.op != Op::Result);
    if (may_define && line_.accept("defines")) node.defines = parse_indices();
    if (node.op == Op::Constant) node.tensor = parse_elements(line_, node, fill_);
  }

  void check_symbols_are_bound(const Graph& graph) {
    SymbolNames bound = names_of(symbols_of(graph));
    bound.merge(names_of(computed_symbols(graph)));
    for (const auto& [name, symbol] : symbols_) {
      if (!symbol.constant() && !bound.contains(name_of(symbol)))
        refuse_at(symbol_lines_[name], quote(name) + " is not the size of any input's axis");
    }
  }

  std::string_view rest_;
  const DimRanges& dims_;
  Filler fill_;
  Scanner line_{""};
  int64_t line_number_ = 0;
  int64_t version_ = kVersion;
  int depth_ = 0;
  int node_count_ = 0;
  Symbols symbols_;
  std::map<std::string, int64_t> symbol_lines_;
};

}  // namespace
}  // namespace text

Graph parse_graph(std::string_view text, const DimRanges& dims) {
  return text::Parser(text, dims).parse();
}

Graph parse_dump(std::string_view text, const std::function<void(Tensor&)>& fill) {
  return text::Parser(text, {}, fill).parse();
}

}  // namespace braze
