// Operators that move elements by a rule that their attributes give.

#include <algorithm>
#include <numeric>
#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rearranging.h"

namespace braze::paddle {
namespace {

Value reshape_copying(Call& call) {
  const Value x = call.input(0);
  const ZeroRule rule = {.copies_when_empty = false,
                         .expects_no_zero = call.scope().assumes_ordinary_sizes()};
  return reshape_to_tensor(x, call.size_list(1), rule);
}

Value flatten(Call& call) {
  const Value x = call.input(0).rank() == 0 ? flat(call.input(0)) : call.input(0);
  const int first = call.axis("start_axis", x.rank());
  const int last = call.axis("stop_axis", x.rank()) + 1;
  if (first >= last) refuse("axis {} comes after axis {}", first, last - 1);
  return merge_axes(x, first, last);
}

/// A listed axis stays if its size cannot be 1. As in Paddle, an unknown size is assumed to be 1.
Value squeeze_named(Call& call) {
  const Value x = call.input(0);
  const std::vector<int64_t> named = call.numbers(1);
  if (named.empty()) return squeeze_ones(x, axis_range(0, x.rank()));
  std::vector<int> axes = axes_of(x, named);
  std::erase_if(axes, [&](int axis) { return prove_at_most(2, x.dim(axis)) || x.dim(axis) == 0; });
  return squeeze(x, axes);
}

/// Inserts the axes one at a time, so each number refers to the result so far.
Value unsqueeze_in_turn(Call& call) {
  Value x = call.input(0);
  for (const int64_t axis : call.numbers(1)) x = unsqueeze(x, {normalize_axis(axis, x.rank() + 1)});
  return x;
}

Value permute(Call& call) {
  const Value x = call.input(0);
  return transpose(x, axes_of(x, call.integers("perm")));
}

/// Broadcasts `x` to `shape`, where a size of -1 keeps the size that `x` has.
Value expanded(const Value& x, Shape shape) {
  for (int axis = -1; axis >= -std::min<int64_t>(x.rank(), std::ssize(shape)); --axis) {
    if (shape.end()[axis] == -1) shape.end()[axis] = x.dim(axis);
  }
  return broadcast_to(x, shape);
}

Value expand_as(Call& call) {
  const std::vector<int64_t>& listed = call.integers("target_shape");
  const auto other = call.optional_input(1);
  return expanded(call.input(0), other ? other->shape() : Shape(listed.begin(), listed.end()));
}

Value expand(Call& call) {
  const Value x = call.input(0);
  const Value given = call.size_list(1);
  Shape own = x.shape();
  const auto rank = static_cast<size_t>(given.dim(0).constant().value_or(0));
  if (own.size() > rank) return expanded(x, call.sizes(1));
  own.insert(own.begin(), rank - own.size(), -1);
  return expanded(x, sizes_unless_unset(given, call.builder().sizes(own, given.shape())));
}

Values broadcast_all(Call& call) {
  Values parts = call.list(0);
  Shape shape;
  for (const Value& part : parts) shape = broadcast_shapes(call.builder(), shape, part.shape());
  for (Value& part : parts) part = broadcast_to(part, shape);
  return parts;
}

Value tile_aligned(Call& call) {
  const Value x = call.input(0);
  Shape repeats = call.sizes(1);
  const int rank = std::max(x.rank(), static_cast<int>(repeats.size()));
  repeats.insert(repeats.begin(), rank - repeats.size(), 1);
  return tile(unsqueeze(x, axis_range(0, rank - x.rank())), repeats);
}

Value repeat_interleave(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis("axis", x.rank());
  call.ignore("output_size");
  const Value spaced = unsqueeze(x, {axis + 1});
  Shape shape = spaced.shape();
  shape[axis + 1] = call.integer("repeats");
  return merge_axes(broadcast_to(spaced, shape), axis, axis + 2);
}

Value join(Call& call) {
  const Values parts = call.list(0);
  return concat(parts, normalize_axis(call.number(1), parts[0].rank()));
}

Value stack_list(Call& call) {
  const Values parts = call.list(0);
  return stack(parts, call.axis("axis", parts[0].rank() + 1));
}

/// One size may be -1, for what the others leave.
Values split_by_sizes(Call& call) {
  const Value x = call.input(0);
  const int axis = normalize_axis(call.number(2), x.rank());
  const Value given = call.size_list(1);
  Shape sizes = sizes_unless_unset(given, size_scalar(x, x.dim(axis) - 1) - reduce_sum(given, {0}));
  if (const auto rest = std::find(sizes.begin(), sizes.end(), Index(-1)); rest != sizes.end())
    *rest = x.dim(axis) - std::accumulate(sizes.begin(), sizes.end(), Index(1));
  return split(x, axis, sizes);
}

Values split_evenly(Call& call) {
  const Value x = call.input(0);
  const int axis = normalize_axis(call.number(1), x.rank());
  const int64_t count = call.positive("num");
  if (count != call.declared_length()) refuse("the program does not declare its {} pieces", count);
  return split(x, axis, Shape(count, exact_quotient(x, x.dim(axis), count)));
}

Values unbind(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis("axis", x.rank());
  call.ignore("num");
  Values pieces = split(x, axis, Shape(call.declared_length(), 1));
  for (Value& piece : pieces) piece = squeeze(piece, {axis});
  return pieces;
}

Value flip(Call& call) {
  Value x = call.input(0);
  for (const int axis : axes_of(x, call.integers("axis"))) x = reversed(x, axis);
  return x;
}

Value rolled(const Value& x, int axis, const Index& shift) {
  const Index size = x.dim(axis);
  if (!size.constant() || !shift.constant()) {
    const Value from = Builder::of(x).iota(size) - size_scalar(x, shift % max(size, 1));
    return take(x, from, axis);
  }
  const Index moved = shift % max(size, 1);
  const Values parts = split(x, axis, {size - moved, moved});
  return concat({parts[1], parts[0]}, axis);
}

Value roll(Call& call) {
  Value x = call.input(0);
  const std::vector<int64_t>& axes = call.integers("axis");
  if (axes.empty()) return reshape(rolled(flat(x), 0, call.size(1, {})), x.shape());
  const std::vector<Index> shifts = call.sizes(1, {});
  if (shifts.size() != axes.size())
    refuse("{} shifts are given for {} axes", shifts.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i)
    x = rolled(x, normalize_axis(axes[i], x.rank()), shifts[i]);
  return x;
}

/// "paddings" has a before and an after for each axis, starting at the first axis.
Value pad_with_value(Call& call) {
  Value x = call.input(0);
  const std::vector<int64_t>& amounts = call.integers("paddings");
  if (std::ssize(amounts) % 2 != 0 || std::ssize(amounts) > 2 * x.rank())
    refuse("{} amounts cannot pad {}", amounts.size(), to_string(x.shape()));
  const Value fill = call.scalar(1, x.dtype());
  for (int axis = 0; axis < std::ssize(amounts) / 2; ++axis)
    x = pad(x, axis, amounts[2 * axis], amounts[2 * axis + 1], fill);
  return x;
}

/// Operand 1 has a before and an after for each spatial axis, starting at the last axis.
Value pad_volume(Call& call) {
  Value x = with_rank(call.input(0), 5, 5);
  const std::vector<Index> amounts = call.sizes(1, {});
  if (amounts.size() != 6) refuse("it needs 6 amounts, not {}", amounts.size());
  const auto mode = call.choice("mode", {"constant", "reflect", "replicate", "circular"});
  const Border border = mode == "reflect"     ? Border::Reflect
                        : mode == "replicate" ? Border::Edge
                                              : Border::Wrap;
  const Value fill = call.constant(x.dtype(), call.real("pad_value"));
  const int last = has_channels_last(call) ? 3 : 4;
  for (int i = 0; i < 3; ++i) {
    const Index& before = amounts[2 * i];
    const Index& after = amounts[2 * i + 1];
    x = mode == "constant" ? pad(x, last - i, before, after, fill)
                           : pad_with_own(x, last - i, before, after, border);
  }
  return x;
}

Value pixel_shuffle(Call& call) {
  return in_data_format(
      call, depth_to_space(channels_first_input(call), call.positive("upscale_factor"), true));
}

Value pixel_unshuffle(Call& call) {
  return in_data_format(
      call, space_to_depth(channels_first_input(call), call.positive("downscale_factor"), true));
}

Value channel_shuffle(Call& call) {
  const Value x = channels_first_input(call);
  const Value runs = grouped(x, 1, call.positive("groups"));
  return in_data_format(call, reshape(swap_axes(runs, 1, 2), x.shape()));
}

constexpr Operator kOperators[] = {
    {"broadcast_tensors", broadcast_all},
    {"channel_shuffle", channel_shuffle},
    {"concat", join},
    {"expand", expand},
    {"expand_as", expand_as},
    {"flatten", flatten},
    {"flip", flip},
    {"pad", pad_with_value},
    {"pad3d", pad_volume},
    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_unshuffle},
    {"repeat_interleave", repeat_interleave},
    {"reshape", reshape_copying},
    {"roll", roll},
    {"split", split_by_sizes},
    {"split_with_num", split_evenly},
    {"squeeze", squeeze_named},
    {"stack", stack_list},
    {"tile", tile_aligned},
    {"transpose", permute},
    {"unbind", unbind},
    {"unsqueeze", unsqueeze_in_turn},
    {"unstack", unbind},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace braze::paddle
