#include "tunables/tuning_key.h"

#include <algorithm>
#include <bit>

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

int64_t bucket_start(int64_t extent) {
  if (extent < kBucketRatio) return 0;
  return int64_t{1} << (std::bit_width(static_cast<uint64_t>(extent)) - 1) / 2 * 2;
}

int64_t bucket_end(int64_t start) {
  if (start > Interval::kNoMax / kBucketRatio) return Interval::kNoMax;
  return std::max<int64_t>(start, 1) * kBucketRatio - 1;
}

bool may_fall_in(const TuningKey& key, const Bucket& bucket) {
  return std::ranges::equal(key.axes, bucket, [](const Index& axis, int64_t start) {
    const Interval range = interval_of(extent_of(axis));
    return range.min <= bucket_end(start) && range.max >= start;
  });
}

}  // namespace braze
