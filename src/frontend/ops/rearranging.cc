#include "frontend/ops/rearranging.h"

#include <algorithm>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

void check_blocks(const Value& images, const Index& side) {
  if (images.rank() != 4) refuse("the input must have 4 axes, not {}", to_string(images.shape()));
  if (prove_at_most(side, 0)) refuse("the block size must be positive, not {}", side);
}

/// Whether `size`, one of a reshape's `target` sizes, is made only from the symbols in `source`. If
/// such a size is 0, the tensor is empty or the target has the wrong number of elements.
bool regroups(const Index& size, const Shape& source, const Shape& target) {
  const Index elements = product(source);
  bool is_foreign = false;
  for_each_atom(size, [&](const AtomRef& atom) {
    if (atom->kind == AtomKind::Symbol && !mentions(elements, Polynomial::from(atom)))
      is_foreign = true;
  });
  const bool infers = std::ranges::count(target, Index(-1)) > 0;
  return !is_foreign && (!infers || divide_exactly(elements, size));
}

}  // namespace

Shape with_zeros_copied(const Value& x, Shape target, const ZeroRule& rule) {
  SizeFacts& facts = Builder::of(x).facts();
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    const Index size = target[axis];
    const bool has_axis = axis < x.rank();
    // A 0 in the target copies a size only where `witness` is not 0.
    const Index witness = !rule.copies_when_empty ? product(x.shape()) : has_axis ? x.dim(axis) : 1;
    if (size == 0 && witness != 0) target[axis] = x.dim(axis);
    if (size.constant() || prove_at_most(1, size) || divide_exactly(witness, size)) continue;

    if (!has_axis || rule.expects_no_zero || regroups(size, x.shape(), target)) {
      const std::string what = fmt::format(
          "{} not to be 0, which would copy the size of the input's axis {}", size, axis);
      if (!facts.assume(max(size - 1, -witness), what)) refuse("it needs {}", what);
      continue;
    }
    if (!facts.assume_at_most(0, size)) refuse("{} is not a size", size);
    const Index copied = rule.copies_when_empty ? witness : min(x.dim(axis), witness);
    target[axis] = max(size, copied * max(1 - size, 0));
  }
  return target;
}

Value reshape_inferring(const Value& x, Shape shape) {
  const auto inferred = std::find(shape.begin(), shape.end(), Index(-1));
  if (inferred != shape.end()) {
    if (std::count(inferred, shape.end(), Index(-1)) > 1) {
      refuse("the shape {} has more than one -1", to_string(shape));
    }
    *inferred = 1;
    *inferred = exact_quotient(x, product(x.shape()), product(shape));
  }
  return reshape(x, shape);
}

Value reshape_to_tensor(const Value& x, const Value& target, const std::optional<ZeroRule>& rule) {
  const std::vector<std::optional<Index>> known = known_sizes(target);
  Shape shape;
  for (const std::optional<Index>& size : known) shape.push_back(size.value_or(1));
  if (rule) shape = with_zeros_copied(x, shape, *rule);
  if (std::ranges::all_of(known, &std::optional<Index>::has_value))
    return reshape_inferring(x, shape);

  Value list = cast(reshape(target, {std::ssize(known)}), DType::I64);
  const Index count = product(x.shape());
  if (rule) {
    Shape own = x.shape();
    own.resize(known.size());
    const Value copied = Builder::of(x).sizes(own, list.shape());
    list = where(equal(list, 0),
                 rule->copies_when_empty ? copied : copied * size_scalar(x, min(count, 1)), list);
  }
  list =
      where(equal(list, -1), size_scalar(x, count) / maximum(abs(reduce_prod(list, {0})), 1), list);
  for (int64_t axis = 0; axis < std::ssize(known); ++axis) {
    if (!known[axis]) shape[axis] = size_from(slice(list, 0, axis, 1));
  }
  return reshape_inferring(x, shape);
}

Value squeeze_ones(const Value& x, const std::vector<int>& axes) {
  std::vector<int> ones;
  for (int axis : axes) {
    const Index size = x.dim(axis);
    const std::string what = fmt::format("{} != 1, as it was given no axes", size);
    if (!Builder::of(x).facts().assume(max(size - 2, -size), what)) ones.push_back(axis);
  }
  return squeeze(x, ones);
}

Value depth_to_space(const Value& x, const Index& side, bool channel_first) {
  check_blocks(x, side);
  const Index channels = exact_quotient(x, x.dim(1), side * side);
  const Value blocks =
      channel_first ? transpose(reshape_axes(x, 1, 2, {channels, side, side}), {0, 1, 4, 2, 5, 3})
                    : transpose(reshape_axes(x, 1, 2, {side, side, channels}), {0, 3, 4, 1, 5, 2});
  return reshape_axes(blocks, 2, 6, {x.dim(2) * side, x.dim(3) * side});
}

Value space_to_depth(const Value& x, const Index& side, bool channel_first) {
  check_blocks(x, side);
  const Value blocks = reshape_axes(
      x, 2, 4, {exact_quotient(x, x.dim(2), side), side, exact_quotient(x, x.dim(3), side), side});
  const Value stacked =
      channel_first ? transpose(blocks, {0, 1, 3, 5, 2, 4}) : transpose(blocks, {0, 3, 5, 1, 2, 4});
  return reshape_axes(stacked, 1, 4, {x.dim(1) * side * side});
}

}  // namespace braze
