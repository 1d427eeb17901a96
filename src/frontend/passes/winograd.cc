// Rewrites a convolution by Winograd's method, as ordinary primitives: two small reductions, a
// batch of products, and two more reductions. Fusion then makes a chain of them.
//
// In a tile of 2 by 2, each result depends only on its own window, and a window of zeros gives
// zero. But the transforms subtract inputs from each other, so an infinity may come out as NaN, and
// a large number may overflow. Either leaves a result that is not finite, so such a result is
// replaced by that of the direct method. The kernel skips the direct sums for tiles that have no
// such result.

#include <algorithm>
#include <cmath>

#include "frontend/builder/contents.h"
#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "frontend/passes/winograd_matrices.h"
#include "ir/kernel/estimate.h"

namespace braze {
namespace {

/// The axes of the windows that `convolution` multiplies. The product has the first four too.
enum WindowsAxis : uint8_t { kGroup, kBatch, kRow, kColumn, kChannel, kTapRow, kTapColumn };
/// The axes of the image that those windows slide over.
constexpr int kImageRows = 2;
constexpr int kImageColumns = 3;

constexpr int kTaps = WinogradMatrices::kTaps;
/// With fewer tiles, loading the larger filters takes longer than was saved.
constexpr double kFewestTiles = 32;
/// Filters that outgrow the caches need a tile for each this many pairs of channels.
constexpr double kChannelPairsPerTile = 2048;
/// With fewer channels, the transforms take longer than was saved. The tuner may try half as many.
constexpr int64_t kFewestChannels = 32;
/// The rounding error grows with the number of input channels that are summed.
constexpr int64_t kMostChannels = 1024;

/// Whether `product` multiplies dense 3x3 windows over `[batch, channels, height, width]` by
/// constant filters, with enough channels for Winograd's method to be tried.
bool is_dense_3x3(const Graph& graph, const Node& product) {
  if (product.op != Op::Dot || product.dtype != DType::F32 || depth_rank(product) != 3)
    return false;
  const Node& taps = graph[product.operands[0]];
  if (taps.op != Op::Strided || taps.axes != std::vector{1, 0, 2, 3, 1, 2, 3} ||
      graph[taps.operands[0]].shape.size() != 4)
    return false;
  const int64_t channels = taps.shape[kChannel].constant().value_or(0);
  return taps.shape[kGroup] == 1 && taps.shape[kTapRow] == kTaps &&
         taps.shape[kTapColumn] == kTaps &&
         std::all_of(taps.indices.begin() + kBatch, taps.indices.end(),
                     [](auto& step) { return step == 1; }) &&
         is_fixed_constant(graph, product.operands[1]) &&
         graph[product.operands[1]].shape.size() == 5 && channels >= kFewestChannels / 2 &&
         channels <= kMostChannels && prove_at_most(kFewestChannels / 2, product.shape.back());
}

bool has_enough_tiles(const Node& product, const Node& taps, int64_t side) {
  const double tiles =
      estimate(taps.shape[kBatch], 1) *
      estimate(ceil_div(taps.shape[kRow], side) * ceil_div(taps.shape[kColumn], side));
  return tiles >= std::max(kFewestTiles, estimate(taps.shape[kChannel] * product.shape.back()) /
                                             kChannelPairsPerTile);
}

/// The side of a tile, or 0 for the direct method.
Knob side_knob(const Node& product, const Node& taps, Precision precision) {
  const Shape channels = {taps.shape[kChannel], product.shape.back()};
  Knob knob{knob_name("winograd", joined(channels, {taps.shape[kRow]})), 0, {0, 2}};
  if (precision != Precision::Exact) knob.choices.push_back(4);
  for (const int64_t side : std::span(knob.choices).subspan(1)) {
    if (prove_at_most(kFewestChannels, min(channels[0], channels[1])) &&
        has_enough_tiles(product, taps, side))
      knob.usual = side;
  }
  return knob;
}

/// Whether `filters` look trained. Made ones, such as a shift or an edge detector, have many taps
/// of zero, whose inputs must not reach a result even as a rounding error.
bool are_dense(const Tensor& filters) {
  constexpr int64_t kTapsPerZero = 1000;
  const auto taps = filters.elements<float>();
  return std::ranges::count(taps, 0) <= filters.size() / kTapsPerZero &&
         std::ranges::all_of(taps, [](float tap) { return std::isfinite(tap); });
}

class Convolution {
 public:
  Convolution(Graph& graph, const Node& product, int side, Precision precision)
      : graph_(graph),
        make_(graph, product.origin),
        product_(product),
        taps_(graph[product.operands[0]]),
        matrices_(side),
        isolates_(precision == Precision::Exact),
        rows_(ceil_div(taps_.shape[kRow], side)),
        columns_(ceil_div(taps_.shape[kColumn], side)),
        image_(make_.extend(make_.extend(taps_.operands[0], kImageRows, rows_ * side + kTaps - 1),
                            kImageColumns, columns_ * side + kTaps - 1)) {}

  NodeId by_tiles(const Tensor& filters) {
    const int side = matrices_.results();
    const int points = matrices_.inputs();
    const Index& batch = taps_.shape[kBatch];
    const Index& outputs = product_.shape.back();
    NodeId x = make_.strided(
        image_, {points, points, batch, rows_, columns_, taps_.shape[kChannel]},
        {kImageRows, kImageColumns, 0, kImageRows, kImageColumns, 1}, {1, 1, 1, side, side, 1});
    for (const int axis : {0, 1}) x = mix(x, axis, matrices_.input_transform());
    x = make_.derive(Op::Dot, {points, points, batch, rows_, columns_, outputs},
                     {x, make_.constant(matrices_.transformed(filters))});
    x = make_.derive(Op::Transpose, {batch, rows_, points, columns_, points, outputs}, {x},
                     {2, 3, 0, 4, 1, 5});
    for (const int axis : {2, 4}) x = mix(x, axis, matrices_.result_transform());
    x = make_.reshape(x, {1, batch, rows_ * side, columns_ * side, outputs});
    for (const int axis : {kRow, kColumn}) {
      Shape shape = graph_[x].shape;
      shape[axis] = product_.shape[axis];
      x = make_.add({Op::Slice, DType::F32, shape, {x}, {axis}, {0}});
    }
    return x;
  }

  /// `sums` where they are finite, and the direct method's elsewhere.
  NodeId repaired(NodeId sums) {
    Node direct = product_;
    direct.operands[0] = make_.strided(image_, taps_.shape, taps_.axes, taps_.indices);
    const NodeId is_finite =
        make_.elementwise(Op::Lt, DType::Bool,
                          {make_.elementwise(Op::Abs, DType::F32, {sums}),
                           make_.filled(DType::F32, product_.shape, INFINITY)});
    return make_.elementwise(Op::Select, DType::F32,
                             {is_finite, sums, make_.add(std::move(direct))});
  }

 private:
  /// Replaces `axis` by sums along it, one weighted by each row of `matrix`.
  NodeId mix(NodeId x, int axis, const Tensor& matrix) {
    Shape shape = graph_[x].shape;
    Shape terms = shape;
    shape[axis] = matrix.shape()[0];
    terms.insert(terms.begin() + axis, shape[axis]);
    std::vector<int> along_x, along_matrix;
    std::vector<Index> x_steps, matrix_steps;
    for (int i = 0; i < std::ssize(terms); ++i) {
      along_x.push_back(i > axis ? i - 1 : i);
      x_steps.emplace_back(i == axis ? 0 : 1);
      along_matrix.push_back(i > axis ? 1 : 0);
      matrix_steps.emplace_back(i == axis || i == axis + 1 ? 1 : 0);
    }
    const NodeId factors = make_.strided(make_.constant(matrix), terms, along_matrix, matrix_steps);
    NodeId values = make_.strided(x, terms, along_x, x_steps);
    if (isolates_) {
      const NodeId zeros = make_.filled(DType::F32, terms, 0);
      const NodeId is_unused = make_.elementwise(Op::Eq, DType::Bool, {factors, zeros});
      values = make_.elementwise(Op::Select, DType::F32, {is_unused, zeros, values});
    }
    const NodeId products = make_.elementwise(Op::Mul, DType::F32, {factors, values});
    return make_.reshape(make_.reduce(Op::Add, products, {axis + 1}), shape);
  }

  Graph& graph_;
  NodeWriter make_;
  const Node& product_;
  Node taps_;
  WinogradMatrices matrices_;
  /// Whether to keep out the terms that a transform multiplies by 0, since they may not be finite.
  bool isolates_;
  /// The tiles down and across, and the padded input, extended to whole tiles.
  Index rows_;
  Index columns_;
  NodeId image_;
};

}  // namespace

Graph use_winograd(const Graph& graph, Precision precision, const Chooser& choose) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId) {
    const auto side = static_cast<int>(
        is_dense_3x3(result, node) ? choose(side_knob(node, result[node.operands[0]], precision))
                                   : 0);
    if (side == 0) return append(result, std::move(node));
    const Tensor filters = constant_value(result, node.operands[1]);
    if (precision != Precision::Exact)
      return Convolution(result, node, side, precision).by_tiles(filters);
    if (!are_dense(filters)) return append(result, std::move(node));
    Convolution convolution(result, node, 2, precision);
    return convolution.repaired(convolution.by_tiles(filters));
  });
}

}  // namespace braze
