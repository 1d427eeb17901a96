#include <algorithm>
#include <numeric>
#include <optional>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"

namespace braze {
namespace {

/// Storing an element between two passes, and loading it again, costs as much as this many taps.
constexpr int64_t kTapsPerPass = 4;

/// The axes of a view of windows that move along one axis of its operand: over the taps of a
/// window, and over the windows.
struct Slide {
  int taps;
  int windows;
};

/// The axes that `fold` slides along, if it reduces only taps, and `view` has fixed windows.
std::vector<Slide> find_slides(const Node& fold, const Node& view) {
  std::vector<Slide> slides;
  for (const int taps : fold.axes) {
    if (view.shape[taps] == 1) continue;
    std::vector<int> others;
    for (int axis = 0; axis < std::ssize(view.axes); ++axis) {
      if (axis != taps && view.axes[axis] == view.axes[taps]) others.push_back(axis);
    }
    if (others.size() != 1 || std::ranges::count(fold.axes, others[0]) > 0 ||
        !view.shape[taps].constant() || !view.indices[others[0]].constant())
      return {};
    slides.push_back({taps, others[0]});
  }
  return slides;
}

/// Whether folding the first of `slides` in a pass of its own saves taps.
bool is_worth_a_pass(const Node& view, const std::vector<Slide>& slides) {
  if (slides.size() < 2) return false;
  Index rest = 1;
  Index strides = 1;
  for (const Slide& slide : std::span(slides).subspan(1)) {
    rest = rest * view.shape[slide.taps];
    strides = strides * view.indices[slide.windows];
  }
  const Index& first = view.shape[slides[0].taps];
  return prove_at_most((first + kTapsPerPass) * strides + rest, first * rest);
}

/// Folds the taps of `slide` alone, and changes `view` to the remaining windows over that result.
void fold_one_axis(Graph& graph, const Node& fold, const Slide& slide, Node& view) {
  NodeWriter make(graph, fold.origin);
  const int along = view.axes[slide.taps];
  Shape shape = graph[view.operands[0]].shape;
  shape[along] = view.shape[slide.windows];
  Shape with_taps = shape;
  with_taps.push_back(view.shape[slide.taps]);
  std::vector<int> axes(with_taps.size(), along);
  std::iota(axes.begin(), axes.end() - 1, 0);
  std::vector<Index> steps(with_taps.size(), 1);
  steps[along] = view.indices[slide.windows];
  steps.back() = view.indices[slide.taps];
  const NodeId taps = make.strided(view.operands[0], with_taps, axes, steps);
  view.operands = {
      make.reshape(make.reduce(fold.combiner, taps, {static_cast<int>(shape.size())}), shape)};
  view.shape[slide.taps] = 1;
  view.indices[slide.windows] = 1;
}

}  // namespace

Graph separate_windows(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Node node, NodeId) {
    while (node.op == Op::Reduce && result[node.operands[0]].op == Op::Strided) {
      Node view = result[node.operands[0]];
      const std::vector<Slide> slides = find_slides(node, view);
      if (!is_worth_a_pass(view, slides)) break;
      fold_one_axis(result, node, slides[0], view);
      node.operands = {append(result, std::move(view))};
    }
    return append(result, std::move(node));
  });
}

}  // namespace braze
