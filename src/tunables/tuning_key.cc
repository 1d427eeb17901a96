#include "tunables/tuning_key.h"

#include <algorithm>
#include <bit>

#include "ir/graph/symbols.h"

namespace braze {
namespace {

constexpr int64_t kSymbolic = Interval::kNoMin;
constexpr int64_t kBucketRatio = 4;

}  // namespace

void TuningKeyBuilder::add_axes(const Axes& axes) {
  add(std::ssize(axes));
  for (const Index& axis : axes) {
    add(std::ranges::find(axes_, axis) - axes_.begin());
    add(extent_of(axis).constant().value_or(kSymbolic));
    if (!contains(axes_, axis)) axes_.push_back(axis);
  }
}

void TuningKeyBuilder::add_strides(const Index& offset) {
  for (const Index& axis : axes_)
    add(coefficient_of(offset, axis).value_or(axis).constant().value_or(kSymbolic));
}

TuningKey TuningKeyBuilder::finish() const {
  TuningKey key{fmt::format("{:016x}{:016x}", digest_.high, digest_.low), axes_};
  std::erase_if(key.axes, [](const Index& axis) {
    return extent_of(axis).constant() || mentions_variables(extent_of(axis));
  });
  return key;
}

TuningKey tuning_key_of(const Kernel& kernel) {
  TuningKeyBuilder key;
  for (const Stage& stage : kernel.stages) {
    key.add(kernel.buffers[stage.buffer].name);
    key.add(stage.combiner ? info(*stage.combiner).name : "");
    key.add(stage.is_contraction() ? "dot"
            : stage.is_scan()      ? "scan"
            : stage.is_sort()      ? "sort"
                                   : "");
    key.add_axes(stage.axes);
    key.add_axes(stage.reduced);
    for (const Index& subscript : stage.subscripts) key.add_strides(subscript);
    ExprMap<int64_t> places;
    for (const Expr& e : subexpressions(stage.value)) {
      places.emplace(e, std::ssize(places));
      key.add(e->kind == ExprKind::Load ? kernel.buffers[e->number].name : info(e->op).name);
      key.add(name_of(e->dtype));
      for (const Expr& operand : e->operands) key.add(places.at(operand));
      for (const Index& index : e->indices) key.add_strides(index);
    }
  }
  return key.finish();
}

TuningKey tuning_key_of(const Graph& graph, Precision precision) {
  TuningKeyBuilder key;
  key.add(static_cast<int64_t>(precision));
  for_each_node(graph, [&](const Node& node) {
    key.add(info(node.op).name);
    key.add(name_of(node.dtype));
    for (const NodeId operand : node.operands) key.add(operand);
    for (const Index& size : node.shape) key.add(size.constant().value_or(kSymbolic));
  });
  Axes axes;
  for (const Index& symbol : input_symbols(graph))
    axes.push_back(variable(fmt::format("$size{}", axes.size()), symbol));
  key.add_axes(axes);
  return key.finish();
}

int64_t bucket_start(int64_t extent) {
  if (extent < kBucketRatio) return 0;
  return int64_t{1} << (std::bit_width(static_cast<uint64_t>(extent)) - 1) / 2 * 2;
}

int64_t bucket_end(int64_t start) {
  if (start > Interval::kNoMax / kBucketRatio) return Interval::kNoMax;
  return std::max<int64_t>(start, 1) * kBucketRatio - 1;
}

Index falls_in(const TuningKey& key, const Bucket& bucket) {
  Index room = 1;
  for (size_t i = 0; i < bucket.size(); ++i) {
    const Index& size = extent_of(key.axes[i]);
    room = min(room, min(size - bucket[i], bucket_end(bucket[i]) - size) + 1);
  }
  return max(room, 0);
}

bool may_fall_in(const TuningKey& key, const Bucket& bucket) {
  return std::ranges::equal(key.axes, bucket, [](const Index& axis, int64_t start) {
    const Interval range = interval_of(extent_of(axis));
    return range.min <= bucket_end(start) && range.max >= start;
  });
}

}  // namespace braze
