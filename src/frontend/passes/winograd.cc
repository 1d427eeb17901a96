// Winograd's F(4x4, 3x3). A row of 4 results of a filter g of 3 taps, over 6 inputs d, is
//
//   A (G g * B d)
//
// where G and A come from evaluating polynomials at 6 points and B from interpolating through them.
// With both axes so transformed, a tile of 16 results takes 36 products over the channels, not 144.

#include <array>

#include "frontend/builder/contents.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/kernel/estimate.h"

namespace braze {
namespace {

/// The axes of the windows that `convolution` multiplies. The product has the first four too.
enum WindowsAxis : uint8_t { kGroup, kBatch, kRow, kColumn, kChannel, kTapRow, kTapColumn };

constexpr int kTaps = 3;
constexpr int kResults = 4;
constexpr int kInputs = kResults + kTaps - 1;
/// The five finite points; the sixth is infinity. These give a third of the rounding error that the
/// usual 0, 1 and 2 do, and every entry of A and B is still exact in a float.
constexpr std::array<double, kInputs - 1> kPoints = {0, 0.625, -0.625, 1.5, -1.5};

/// With fewer tiles, loading filters that are four times as large takes longer than was saved.
constexpr double kFewestTiles = 32;
/// With fewer channels, the transforms take longer than was saved.
constexpr int64_t kFewestChannels = 32;
/// The rounding error grows with the number of input channels that are summed.
constexpr int64_t kMostChannels = 1024;

using Row = std::array<double, kInputs>;
/// A transform, with a row for each point.
using Matrix = std::array<Row, kInputs>;

/// The values at each point of the first `terms` powers of x.
Matrix powers(int terms) {
  Matrix result{};
  for (size_t i = 0; i < kPoints.size(); ++i) {
    double power = 1;
    for (int k = 0; k < terms; ++k, power *= kPoints[i]) result[i][k] = power;
  }
  result.back()[terms - 1] = 1;
  return result;
}

/// B: for each point, the coefficients of the polynomial that is 0 at the other finite ones.
Matrix vanishing() {
  Matrix result{};
  for (size_t i = 0; i < kInputs; ++i) {
    Row& row = result[i];
    row[0] = 1;
    for (size_t j = 0; j < kPoints.size(); ++j) {
      for (int k = kInputs - 1; j != i && k >= 0; --k)
        row[k] = (k > 0 ? row[k - 1] : 0) - kPoints[j] * row[k];
    }
  }
  return result;
}

/// G: the filter's transform, which also absorbs the divisions that interpolation needs.
Matrix filter_transform() {
  Matrix result = powers(kTaps);
  for (size_t i = 0; i < kPoints.size(); ++i) {
    for (size_t j = 0; j < kPoints.size(); ++j) {
      for (double& entry : result[i]) entry /= j == i ? 1 : kPoints[i] - kPoints[j];
    }
  }
  return result;
}

/// Applies G along both axes: `[inputs, 3, 3, outputs]` becomes `[6, 6, inputs, outputs]`.
Tensor transformed(const Tensor& filters, int64_t inputs, int64_t outputs) {
  const Matrix g = filter_transform();
  const int64_t plane = inputs * outputs;
  Tensor result(DType::F32, {kInputs, kInputs, inputs, outputs});
  const auto source = filters.elements<float>();
  const auto target = result.elements<float>();
  for (int point = 0; point < kInputs * kInputs; ++point) {
    for (int64_t element = 0; element < plane; ++element) {
      double sum = 0;
      for (int tap = 0; tap < kTaps * kTaps; ++tap)
        sum += g[point / kInputs][tap / kTaps] * g[point % kInputs][tap % kTaps] *
               source[(element / outputs * kTaps * kTaps + tap) * outputs + element % outputs];
      target[point * plane + element] = static_cast<float>(sum);
    }
  }
  return result;
}

/// The sliding windows that `product` multiplies, if they are dense 3x3 ones over `[batch, channels,
/// height, width]` and Winograd's method pays.
std::optional<Node> find_windows(const Graph& graph, const Node& product) {
  if (product.op != Op::Dot || product.dtype != DType::F32 || depth_rank(product) != 3) return std::nullopt;
  const Node& taps = graph[product.operands[0]];
  if (taps.op != Op::Strided || taps.axes != std::vector{1, 0, 2, 3, 1, 2, 3} || graph[taps.operands[0]].shape.size() != 4)
    return std::nullopt;
  const Shape& shape = taps.shape;
  const Node& filters = graph[product.operands[1]];
  const int64_t inputs = shape[kChannel].constant().value_or(0);
  const bool fits = shape[kGroup] == 1 && shape[kTapRow] == kTaps && shape[kTapColumn] == kTaps &&
                    std::all_of(taps.indices.begin() + kBatch, taps.indices.end(),
                                [](auto& step) { return step == 1; }) &&
                    is_fixed_constant(graph, product.operands[1]) && filters.shape.size() == 5;
  const double tiles = estimate(shape[kBatch], 1) * estimate(ceil_div(shape[kRow], kResults) *
                                                             ceil_div(shape[kColumn], kResults));
  const bool pays = tiles >= kFewestTiles && prove_at_most(kFewestChannels, product.shape.back()) &&
                    inputs >= kFewestChannels && inputs <= kMostChannels;
  return fits && pays ? std::optional(taps) : std::nullopt;
}

class Convolution {
 public:
  Convolution(Graph& graph, std::string origin) : graph_(graph), origin_(std::move(origin)) {}

  NodeId build(const Node& product, const Node& taps, const Tensor& filters) {
    const Index& batch = taps.shape[kBatch];
    const Index rows = ceil_div(taps.shape[kRow], kResults);
    const Index columns = ceil_div(taps.shape[kColumn], kResults);
    const Index& inputs = taps.shape[kChannel];
    const Index& outputs = product.shape.back();

    NodeId x = extend(taps.operands[0], 2, rows * kResults + kTaps - 1);
    x = extend(x, 3, columns * kResults + kTaps - 1);
    x = add({.op = Op::Strided,
             .dtype = DType::F32,
             .shape = {kInputs, kInputs, batch, rows, columns, inputs},
             .operands = {x},
             .axes = {2, 3, 0, 2, 3, 1},
             .indices = {1, 1, 1, kResults, kResults, 1}});
    for (const int axis : {0, 1}) x = mix(x, axis, vanishing(), kInputs, false);

    const Tensor table =
        transformed(filters, Polynomial::offset(inputs), Polynomial::offset(outputs));
    x = add({.op = Op::Dot,
             .dtype = DType::F32,
             .shape = {kInputs, kInputs, batch, rows, columns, outputs},
             .operands = {x, constant(table)}});

    x = add({.op = Op::Transpose,
             .dtype = DType::F32,
             .shape = {batch, rows, kInputs, columns, kInputs, outputs},
             .operands = {x},
             .axes = {2, 3, 0, 4, 1, 5}});
    for (const int axis : {2, 4}) x = mix(x, axis, powers(kResults), kResults, true);
    x = reshape(x, {1, batch, rows * kResults, columns * kResults, outputs});
    for (const int axis : {2, 3}) {
      Shape shape = graph_[x].shape;
      shape[axis] = product.shape[axis];
      x = add({.op = Op::Slice,
               .dtype = DType::F32,
               .shape = shape,
               .operands = {x},
               .axes = {axis},
               .indices = {0}});
    }
    return x;
  }

 private:
  NodeId add(Node node) {
    node.origin = origin_;
    return append(graph_, std::move(node));
  }

  NodeId constant(const Tensor& tensor) {
    return add({.op = Op::Constant,
                .dtype = DType::F32,
                .shape = Shape(tensor.shape().begin(), tensor.shape().end()),
                .tensor = tensor});
  }

  NodeId reshape(NodeId x, Shape shape) {
    return add(
        {.op = Op::Reshape, .dtype = DType::F32, .shape = std::move(shape), .operands = {x}});
  }

  /// Pads `axis` with zeros at its end, until it is at least `length` long.
  NodeId extend(NodeId x, int axis, const Index& length) {
    Shape shape = graph_[x].shape;
    const Index given = shape[axis];
    if (prove_at_most(length, given)) return x;
    shape[axis] = max(length - given, 0);
    const NodeId zero = constant(Tensor(DType::F32, std::vector<int64_t>(shape.size(), 1)));
    const NodeId zeros =
        add({.op = Op::Broadcast, .dtype = DType::F32, .shape = shape, .operands = {zero}});
    shape[axis] = given + shape[axis];
    return add({.op = Op::Concat,
                .dtype = DType::F32,
                .shape = shape,
                .operands = {x, zeros},
                .axes = {axis}});
  }

  /// Replaces `axis` by `count` sums along it, weighted by the rows of `matrix` or by its columns.
  NodeId mix(NodeId x, int axis, const Matrix& matrix, int count, bool by_columns) {
    Tensor weights(DType::F32, {count, kInputs});
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < kInputs; ++j)
        weights.set_real(i * kInputs + j, by_columns ? matrix[j][i] : matrix[i][j]);
    }
    Shape shape = graph_[x].shape;
    Node terms{.op = Op::Strided, .dtype = DType::F32, .shape = shape, .operands = {x}};
    terms.shape.insert(terms.shape.begin() + axis, count);
    Node factors = terms;
    factors.operands = {constant(weights)};
    for (int i = 0; i < std::ssize(terms.shape); ++i) {
      terms.axes.push_back(i > axis ? i - 1 : i);
      terms.indices.emplace_back(i == axis ? 0 : 1);
      factors.axes.push_back(i > axis ? 1 : 0);
      factors.indices.emplace_back(i == axis || i == axis + 1 ? 1 : 0);
    }
    Node sums{.op = Op::Reduce, .dtype = DType::F32, .shape = terms.shape, .axes = {axis + 1}};
    sums.shape[axis + 1] = 1;
    sums.operands = {add({.op = Op::Mul,
                          .dtype = DType::F32,
                          .shape = terms.shape,
                          .operands = {add(factors), add(terms)}})};
    shape[axis] = count;
    return reshape(add(std::move(sums)), shape);
  }

  Graph& graph_;
  std::string origin_;
};

}  // namespace

Graph use_winograd(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Node node, NodeId) {
    const auto taps = find_windows(result, node);
    if (!taps) return append(result, std::move(node));
    return Convolution(result, node.origin)
        .build(node, *taps, constant_value(result, node.operands[1]));
  });
}

}  // namespace braze
