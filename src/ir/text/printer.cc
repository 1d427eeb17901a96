#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "ir/index/atoms.h"
#include "ir/text/elements.h"
#include "ir/text/graph_text.h"
#include "ir/text/scanner.h"
#include "ir/text/syntax.h"

namespace braze {
namespace text {
namespace {

std::string symbol_text(const Atom& symbol) {
  std::string name = given_name(symbol);
  const bool is_plain = !name.empty() && !is_digit(name[0]) && !is_function(name) &&
                        std::ranges::all_of(name, is_word_character);
  return is_plain ? name : quote(name);
}

class Printer {
 public:
  /// A constant with more than `most_elements` is printed without its elements.
  explicit Printer(int64_t most_elements) : most_elements_(most_elements) {}

  std::string print(const Graph& graph) && {
    print_block(graph, "");
    return fmt::format("{} {}\n{}{}", kHeading, kVersion, fmt::join(declarations_, ""), text_);
  }

 private:
  void print_block(const Graph& graph, const std::string& indent) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      text_ += fmt::format("{}%{}: {}{} = {}", indent, id, name_of(node.dtype),
                           list_text(node.shape), info(node.op).name);
      for (const NodeId operand : node.operands) text_ += fmt::format(" %{}", operand);
      print_attributes(node);
      for (const auto& region : node.regions) {
        text_ += " {\n";
        print_block(*region, indent + "  ");
        text_ += indent + "}";
      }
      text_ += '\n';
    }
    for (const Port& input : graph.inputs)
      text_ += fmt::format("{}input {} is %{}\n", indent, quote(input.name), input.node);
    for (const auto& [name, id, updates] : graph.outputs) {
      text_ += fmt::format("{}output {} is %{}{}\n", indent, quote(name), id,
                           updates < 0 ? "" : " updates " + quote(graph.inputs[updates].name));
    }
    if (!graph.sizes.empty()) text_ += fmt::format("{}sizes {}\n", indent, list_text(graph.sizes));
    for (const auto& [slack, message] : graph.requirements)
      text_ +=
          fmt::format("{}require {} >= 0 else {}\n", indent, index_text(slack), quote(message));
  }

  void print_attributes(const Node& node) {
    if (has_combiner(node.op)) {
      text_ += " by ";
      text_ += node.combiner == kReplace ? kReplaceName : info(node.combiner).name;
    }
    if (has_axes(node.op) || !node.axes.empty()) text_ += fmt::format(" axes {}", node.axes);
    if (has_indices(node.op)) text_ += " indices " + list_text(node.indices);
    if (node.op == Op::Slice && node.step != 1) text_ += fmt::format(" step {}", node.step);
    if (has_number(node.op)) text_ += fmt::format(" number {}", node.number);
    if (!node.defines.empty()) text_ += " defines " + list_text(node.defines);
    if (node.op == Op::Constant) print_elements(node.tensor);
    if (node.within != 0) text_ += fmt::format(" within {}", node.within);
    if (!node.origin.empty()) text_ += " from " + quote(node.origin);
  }

  void print_elements(const Tensor& tensor) {
    text_ += " [";
    if (tensor.size() > most_elements_) {
      text_ += kElided;
    } else {
      for (int64_t i = 0; i < tensor.size(); ++i)
        text_ += (i > 0 ? ", " : "") + element_text(tensor, i);
    }
    text_ += ']';
  }

  std::string list_text(std::span<const Index> list) {
    std::string text;
    for (const Index& e : list) text += (text.empty() ? "" : ", ") + index_text(e);
    return "[" + text + "]";
  }

  std::string index_text(const Index& e) {
    return to_string(e, [&](const Atom& symbol) {
      std::string name = symbol_text(symbol);
      const auto [low, high] = symbol.interval;
      declarations_.insert(fmt::format("symbol {} {}:{}\n", name,
                                       low == Interval::kNoMin ? "" : std::to_string(low),
                                       high == Interval::kNoMax ? "" : std::to_string(high)));
      return name;
    });
  }

  int64_t most_elements_;
  std::set<std::string> declarations_;
  std::string text_;
};

}  // namespace
}  // namespace text

std::string print_graph(const Graph& graph) {
  return text::Printer(std::numeric_limits<int64_t>::max()).print(graph);
}

std::string to_string(const Graph& graph) {
  return text::Printer(kMostDumpedElements).print(graph);
}

}  // namespace braze
