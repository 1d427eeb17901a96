// Reductions, scans and sorting.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/sorting.h"

namespace braze::paddle {
namespace {

using X = const Value&;
using Axes = std::vector<int>;

Axes all_axes(X x) { return axis_range(0, x.rank()); }

/// The axes to reduce, from the attribute "axis" or else operand 1. An empty list means all.
Axes reduced_axes(Call& call, X x) {
  const std::vector<int64_t> named = call.has("axis") ? call.integers("axis") : call.numbers(1);
  return call.flag("reduce_all", false) || named.empty() ? all_axes(x) : axes_of(x, named);
}

/// Removes the reduced `axes`, unless the flag `keeps` is set.
Value finished(Call& call, X reduced, const Axes& axes, std::string_view keeps = "keepdim") {
  return call.flag(keeps) ? reduced : squeeze(reduced, axes);
}

template <Value (*reduce)(X, const Axes&)>
Value reduction(Call& call) {
  const Value x = call.input(0);
  const Axes axes = reduced_axes(call, x);
  return finished(call, reduce(x, axes), axes);
}

Value sum(Call& call) {
  const Value x = call.input(0);
  const bool widens = x.dtype() == DType::Bool || x.dtype() == DType::I32;
  const Axes axes = reduced_axes(call, x);
  const DType dtype = call.dtype("dtype", widens ? DType::I64 : x.dtype());
  return finished(call, reduce_sum(cast(x, dtype), axes), axes);
}

Value any_true(X x, const Axes& axes) {
  return not_equal(reduce_max(cast(cast(x, DType::Bool), DType::U8), axes), 0);
}

Value all_true(X x, const Axes& axes) { return ~any_true(~cast(x, DType::Bool), axes); }

Value mean_of_all(Call& call) { return reshape(mean(call.input(0), all_axes(call.input(0))), {}); }

Value named_norm(Call& call) {
  const Value x = call.input(0);
  call.ignore("epsilon");  // Only Paddle's gradient uses it.
  const int64_t axis = call.integer("axis");
  const Axes axes = call.flag("asvector") ? all_axes(x) : axes_of(x, {axis});
  return finished(call, vector_norm(x, call.real("porder"), axes), axes);
}

Value frobenius_norm(Call& call) {
  const Value x = call.input(0);
  const Axes axes = reduced_axes(call, x);
  return finished(call, vector_norm(x, 2, axes), axes, "keep_dim");
}

Value distance(Call& call) {
  const Value difference = call.input(0) - call.input(1);
  return reshape(vector_norm(difference, call.real("p"), all_axes(difference)), {});
}

Value clip_by_norm(Call& call) {
  const double most = call.real("max_norm");
  return rounded_once(call.input(0), [&](X x) {
    const Value length = vector_norm(x, 2, all_axes(x));
    return x * where(greater(length, most), most / length, 1);
  });
}

template <Value (*find)(X, int)>
Value position(Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.number(1);
  const DType dtype = call.dtype("dtype", DType::I64);
  if (call.flag("flatten") || x.rank() == 0)
    return reshape(cast(find(flat(x), 0), dtype), Shape(call.flag("keepdims") ? x.rank() : 0, 1));
  const int axis = normalize_axis(given, x.rank());
  return finished(call, cast(find(x, axis), dtype), {axis}, "keepdims");
}

Value scanned(Call& call, X x, int64_t along, Value (*scan)(X, int, const ScanOrder&)) {
  const Value line = x.rank() == 0 ? flat(x) : x;
  const ScanOrder order = {call.flag("reverse", false), call.flag("exclusive", false)};
  return reshape(scan(line, normalize_axis(along, line.rank()), order), x.shape());
}

Value cumsum(Call& call) {
  const Value x = call.input(0);
  return scanned(call, call.flag("flatten") ? flat(x) : x, call.number(1), running_sum);
}

Value cumprod(Call& call) {
  return scanned(call, call.input(0), call.integer("dim"), running_product);
}

Values ranked(X x, int axis, const Index& count, bool descending) {
  const auto [values, indices] = first_in_order(x, axis, count, descending);
  return {values, indices};
}

Values argsort(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis("axis", x.rank());
  call.ignore("stable");  // braze's sort is always stable.
  return ranked(x, axis, x.dim(axis), call.flag("descending"));
}

Values top_k(Call& call) {
  const Value x = call.input(0);
  call.ignore("sorted");  // braze's result is always sorted.
  return ranked(x, call.axis("axis", x.rank()), call.size(1), call.flag("largest"));
}

Values kth_value(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis("axis", x.rank());
  const int64_t k = call.positive("k");
  Values results = ranked(x, axis, k, false);
  for (Value& result : results) result = finished(call, slice(result, axis, k - 1, 1), {axis});
  return results;
}

constexpr Operator kOperators[] = {
    {"all", reduction<all_true>},
    {"amax", reduction<reduce_max>},
    {"amin", reduction<reduce_min>},
    {"any", reduction<any_true>},
    {"argmax", position<argmax>},
    {"argmin", position<argmin>},
    {"argsort", argsort},
    {"clip_by_norm", clip_by_norm},
    {"cumprod", cumprod},
    {"cumsum", cumsum},
    {"dist", distance},
    {"frobenius_norm", frobenius_norm},
    {"kthvalue", kth_value},
    {"logsumexp", reduction<log_sum_exp>},
    {"max", reduction<reduce_max>},
    {"mean", reduction<mean>},
    {"mean_all", mean_of_all},
    {"min", reduction<reduce_min>},
    {"p_norm", named_norm},
    {"prod", reduction<reduce_prod>},
    {"sum", sum},
    {"topk", top_k},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace braze::paddle
