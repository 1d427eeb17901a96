// The readers of models, each followed by the graph passes.

#include <algorithm>

#include "driver/pipeline.h"
#include "frontend/importers/formats.h"
#include "frontend/passes/passes.h"
#include "fuzz/readers.h"
#include "ir/diagnostics.h"
#include "ir/text/graph_text.h"

namespace braze::fuzz {
namespace {

void simplify_model(const Model& model) {
  static const Target target = find_target("x86-64-v3");
  PassLog log;
  rewrite_graph(log.run("shapes", infer_shapes, Builder::of(model)), target, log);
}

void check_reads_back(const Graph& graph) {
  const std::string text = print_graph(graph);
  std::string again;
  try {
    again = print_graph(parse_graph(text));
  } catch (const Error& error) {
    internal_error("a printed graph is refused: {}\n{}", error.what(), text);
  }
  if (again != text) internal_error("a printed graph reads back as another:\n{}\n{}", text, again);
}

}  // namespace

void read_graph(std::string_view input) {
  const Graph graph = parse_graph(input);
  check_reads_back(graph);
  simplify_model(Builder::model_of(graph));
}

void read_onnx(std::string_view input) { simplify_model(onnx::parse(input, nullptr, {})); }

void read_paddle(std::string_view input) {
  const std::string_view program = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(program.size() + 1, input.size()));
  simplify_model(paddle::parse(program, input, {}));
}

}  // namespace braze::fuzz
