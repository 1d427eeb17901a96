#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <unordered_map>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/node_rules.h"
#include "ir/limits.h"
#include "ir/text/elements.h"
#include "ir/text/graph_text.h"
#include "ir/text/index_parser.h"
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

Tensor parse_elements(Scanner& line, const Node& node) {
  const auto elements = parse_list(line, [&] { return line.numeral(); });
  if (elements == std::vector{kElided})
    refuse("this constant's elements were left out, as a dump leaves out those of a large one");
  std::vector<int64_t> shape;
  for (const Index& size : node.shape) {
    if (!size.constant()) refuse("a constant needs a fixed shape");
    shape.push_back(*size.constant());
  }
  // Check the count before allocating, so that the text's length bounds the memory.
  if (product(node.shape) != std::ssize(elements))
    refuse("{} does not have {} elements", type_of(node), elements.size());
  Tensor tensor(node.dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) read_element(elements[i], tensor, i);
  return tensor;
}

/// The graph, or the body of a loop, as far as it has been read.
struct Block {
  Graph graph;
  /// The node that each label, such as %3, stands for.
  std::unordered_map<int64_t, NodeId> ids;
  /// The input nodes that no port names yet, and their lines.
  std::map<NodeId, int64_t> unnamed_inputs;
  std::set<std::string> input_names, output_names;
};

class Parser {
 public:
  Parser(std::string_view text, const DimRanges& dims) : rest_(text), dims_(dims) {}

  Graph parse() && {
    Graph graph;
    try {
      parse_heading();
      graph = parse_block(/*is_body=*/false);
      check_symbols_are_bound(graph);
    } catch (const Error& error) {
      refuse("line {}: {}", std::max<int64_t>(line_number_, 1), error.what());
    }
    for (const auto& [name, range] : dims_) {
      if (!symbols_.contains(name)) refuse("there is no dimension '{}'", name);
    }
    add_conditions(graph);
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
    if (const int64_t version = line_.integer(); version != kVersion)
      refuse("the format is {}, and this release reads {}", version, kVersion);
  }

  Graph parse_block(bool is_body) {
    Block block;
    while (true) {
      const bool has_line = next_line();
      if (is_body && !has_line) refuse("a loop's body does not end");
      if (!has_line || (is_body && line_.accept("}"))) break;
      parse_statement(block, is_body);
    }
    if (!block.unnamed_inputs.empty())
      refuse_at(block.unnamed_inputs.begin()->second, "no 'input' line gives this input a name");
    return std::move(block.graph);
  }

  void parse_statement(Block& block, bool is_body) {
    if (line_.peek() == '%') return parse_node(block, is_body);
    if (line_.accept("input")) {
      const Port& port = block.graph.inputs.emplace_back(parse_port(block, block.input_names));
      if (block.unnamed_inputs.erase(port.node) == 0)
        refuse("that node is not an input, or has a name already");
    } else if (line_.accept("output")) {
      block.graph.outputs.push_back(parse_port(block, block.output_names));
    } else if (!is_body && line_.accept("symbol")) {
      parse_symbol();
    } else if (!is_body && line_.accept("require")) {
      block.graph.requirements.push_back(parse_requirement());
    } else {
      line_.refuse_for_lack_of(is_body ? "a node, 'input', 'output' or '}'"
                                       : "a node, 'symbol', 'input', 'output' or 'require'");
    }
  }

  void parse_symbol() {
    const std::string name = parse_symbol_name(line_);
    DimRange range{.min = line_.integer()};
    line_.expect(":");
    if (!line_.at_end()) range.max = line_.integer();
    Index symbol = Dim::named(name, range);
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
    if (prove_at_most(slack, -1)) refuse("{}, which no sizes satisfy", message);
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

  void parse_node(Block& block, bool is_in_body) {
    const int64_t first_line = line_number_, label = parse_label();
    if (++node_count_ > kMostNodes) refuse("the graph has more than {} nodes", kMostNodes);
    line_.expect(":");
    const DType dtype = parse_dtype(line_);
    const Shape shape = parse_indices();
    if (shape.size() > kMostAxes) refuse("a node has at most {} axes", kMostAxes);
    check_product_is_modest(shape);
    line_.expect("=");
    Node node{.op = parse_op(line_), .dtype = dtype, .shape = shape};
    while (line_.peek() == '%') node.operands.push_back(parse_use(block));
    parse_attributes(node);
    if (node.op == Op::Recur) {
      if (is_in_body) refuse("a loop cannot be within another");
      line_.expect("{");
      node.body = std::make_shared<Graph>(parse_block(/*is_body=*/true));
    }
    add_node(block, std::move(node), label, first_line);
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
    if (node.op == Op::Constant) node.tensor = parse_elements(line_, node);
    if (line_.accept("within")) node.within = parse_operator_number(line_);
    if (line_.accept("from")) node.origin = line_.quoted();
  }

  void add_node(Block& block, Node node, int64_t label, int64_t line_number) {
    const NodeId id = block.graph.size();
    if (!block.ids.emplace(label, id).second)
      refuse_at(line_number, fmt::format("%{} is defined twice", label));
    if (node.op == Op::Input) block.unnamed_inputs[id] = line_number;
    block.graph.nodes.push_back(std::move(node));
    try {
      check_form(block.graph, id);
      std::ranges::move(size_conditions(block.graph, id), std::back_inserter(conditions_));
    } catch (const Error& error) {
      refuse_at(line_number,
                fmt::format("{} %{}: {}", info(block.graph[id].op).name, label, error.what()));
    }
  }

  void check_symbols_are_bound(const Graph& graph) {
    std::set<Digest> sizes;
    for (const Port& input : graph.inputs) {
      for (const Index& size : graph[input.node].shape) sizes.insert(Polynomial::digest(size));
    }
    for (const auto& [name, symbol] : symbols_) {
      if (!symbol.constant() && !sizes.contains(Polynomial::digest(symbol)))
        refuse_at(symbol_lines_[name], quote(name) + " is not the size of any input's axis");
    }
  }

  void add_conditions(Graph& graph) {
    std::set<Digest> stated;
    for (const auto& [slack, message] : graph.requirements)
      stated.insert(Polynomial::digest(slack));
    for (Requirement& condition : conditions_) {
      if (stated.insert(Polynomial::digest(condition.slack)).second)
        graph.requirements.push_back(std::move(condition));
    }
  }

  std::string_view rest_;
  const DimRanges& dims_;
  Scanner line_{""};
  int64_t line_number_ = 0;
  int node_count_ = 0;
  Symbols symbols_;
  std::map<std::string, int64_t> symbol_lines_;
  std::vector<Requirement> conditions_;
};

}  // namespace
}  // namespace text

Graph parse_graph(std::string_view text, const DimRanges& dims) {
  return text::Parser(text, dims).parse();
}

}  // namespace braze
