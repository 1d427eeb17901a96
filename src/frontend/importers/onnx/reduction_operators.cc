#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/determinant.h"
#include "frontend/ops/log_scan.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "frontend/ops/sorting.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

using Axes = std::vector<int>;
using Reduction = Value (*)(const Value&, const Axes&);

Value l1_norm(const Value& x, const Axes& axes) { return p_norm(x, 1, axes); }

Value sum_of_squares(const Value& x, const Axes& axes) {
  return rounded_once(x, [&](const Value& v) { return reduce_sum(v * v, axes); });
}

Value l2_norm(const Value& x, const Axes& axes) { return p_norm(x, 2, axes); }

Value log_of_sum(const Value& x, const Axes& axes) {
  return rounded_once(x, [&](const Value& v) { return log(reduce_sum(v, axes)); });
}

/// A Reduce operator, whose axes became an input in opset `AxesSince`.
template <Reduction Reduce, int AxesSince = 18>
Value reduction(Call& call) {
  const Value x = call.input(0);
  Axes axes = call.axes(AxesSince, 1).value_or(Axes());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Value result = Reduce(x, axes);
  return call.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <Reduction Reduce>
Value global_pool(Call& call) {
  const Value x = call.input(0);
  return Reduce(x, axis_range(2, x.rank()));
}

template <Value (*Find)(const Value&, int, Tie)>
Value extreme_position(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis(x.rank(), 0);
  const Value result = Find(x, axis, call.flag("select_last_index") ? Tie::Last : Tie::First);
  return call.flag("keepdims", true) ? result : squeeze(result, {axis});
}

/// Before opset 13, the softmax family took `axis` and every axis after it as one row.
Axes row_axes(Call& call) {
  const int rank = call.input(0).rank();
  return call.opset() < 13 ? axis_range(call.axis(rank, 1), rank) : Axes{call.axis(rank, -1)};
}

Value hardmax(Call& call) {
  const Value x = call.input(0);
  const Axes axes = row_axes(call);
  const int axis = axes.front();
  Index length = 1;
  for (int merged : axes) length = length * x.dim(merged);
  const Value rows = reshape_axes(x, axis, axes.back() + 1, {length});
  const Value winner = argmax(rows, axis);
  return reshape(cast(equal(positions(rows, axis), winner), x.dtype()), x.shape());
}

Value lp_normalization(Call& call) {
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) refuse("attribute 'p' must be 1 or 2, not {}", p);
  return rounded_once(call.input(0), [&](const Value& x) {
    const Value norm = p_norm(x, static_cast<double>(p), {call.axis(x.rank(), -1)});
    return x / where(equal(norm, 0), 1, norm);
  });
}

template <Value (*Scan)(const Value&, int, const ScanOrder&)>
Value cumulative(Call& call) {
  const Value x = call.input(0);
  const std::vector<int64_t> axes = call.numbers(1);
  if (axes.size() != 1) refuse("the axis must be one number");
  return Scan(x, normalize_axis(axes[0], x.rank()), {call.flag("reverse"), call.flag("exclusive")});
}

std::vector<Value> top_k(Call& call) {
  call.ignore("sorted");
  const Value x = call.input(0);
  const int axis = call.axis(x.rank(), -1);
  const Shape k = call.opset() < 10 ? Shape{call.integer("k")} : call.sizes(1);
  if (k.size() != 1) refuse("k must be one number");
  const auto [values, indices] = first_in_order(x, axis, k.front(), call.flag("largest", true));
  return {values, indices};
}

Value log_cum_sum_exp(Call& call) {
  const Value x = call.input(0);
  return running_log_sum_exp(x, call.axis(x.rank(), 0));
}

constexpr Operator kOperators[] = {
    {"ArgMax", extreme_position<position_of_max>},
    {"ArgMin", extreme_position<position_of_min>},
    {"CumProd", cumulative<running_product>},
    {"CumSum", cumulative<running_sum>},
    {"Det", unary<determinant>},
    {"GlobalAveragePool", global_pool<mean>},
    {"GlobalMaxPool", global_pool<reduce_max>},
    {"Hardmax", hardmax},
    {"LogCumSumExp", log_cum_sum_exp},
    {"LogSoftmax", [](Call& call) { return joint_log_softmax(call.input(0), row_axes(call)); }},
    {"LpNormalization", lp_normalization},
    {"ReduceL1", reduction<l1_norm>},
    {"ReduceL2", reduction<l2_norm>},
    {"ReduceLogSum", reduction<log_of_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<reduce_max>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<reduce_min>},
    {"ReduceProd", reduction<reduce_prod>},
    {"ReduceSum", reduction<reduce_sum, 13>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
    {"Softmax", [](Call& call) { return joint_softmax(call.input(0), row_axes(call)); }},
    {"TopK", top_k},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace braze::onnx
