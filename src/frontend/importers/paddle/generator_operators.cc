// Operators that make tensors out of attributes, sizes and positions.

#include <algorithm>
#include <cmath>
#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/diagonals.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

Shape listed_shape(Call& call, std::string_view name) {
  const std::vector<int64_t>& sizes = call.integers(name);
  return {sizes.begin(), sizes.end()};
}

/// `full_` and `assign_value_` take the tensor that they overwrite.
Value full(Call& call) {
  call.ignore_input(0);
  return broadcast_to(call.constant(call.dtype("dtype"), call.real("value")),
                      listed_shape(call, "shape"));
}

Value assign_value(Call& call) {
  call.ignore_input(0);
  return call.listed_values(call.dtype("dtype"));
}

Value full_int_array(Call& call) {
  const Shape elements = listed_shape(call, "value");
  return cast(call.builder().sizes(elements, {std::ssize(elements)}), call.dtype("dtype"));
}

Value full_like(Call& call) {
  const Value x = call.input(0);
  return broadcast_to(call.scalar(1, call.dtype("dtype", x.dtype())), x.shape());
}

Value full_with_tensor(Call& call) {
  const Value fill = cast(reshape(call.input(0), {}), call.dtype("dtype"));
  return broadcast_to(call.constants(0) ? call.scalar(0, fill.dtype()) : fill, call.sizes(1));
}

Value full_batch_size_like(Call& call) {
  const Value x = call.input(0);
  Shape shape = listed_shape(call, "shape");
  const int axis = call.axis("output_dim_idx", static_cast<int>(shape.size()));
  shape[axis] = x.dim(call.axis("input_dim_idx", x.rank()));
  return broadcast_to(call.constant(call.dtype("dtype"), call.real("value")), shape);
}

Value empty(Call& call) {
  return broadcast_to(call.constant(call.dtype("dtype"), 0), call.sizes(0));
}

Value empty_like(Call& call) {
  const Value x = call.input(0);
  return broadcast_to(call.constant(call.dtype("dtype", x.dtype()), 0), x.shape());
}

Value shape_of(Call& call) {
  const Shape shape = call.input(0).shape();
  return call.builder().sizes(shape, {std::ssize(shape)});
}

Value element_count(Call& call) {
  const Value x = call.input(0);
  return size_scalar(x, product(x.shape()));
}

Index length_of_range(Call& call) {
  std::vector<double> given;
  for (int position = 0; position < 3; ++position) {
    const auto known = call.constants(position);
    if (known && known->size() == 1) given.push_back(known->front());
  }
  if (given.size() == 3) return real_range_length(given[1] - given[0], given[2]);
  if (std::ranges::any_of(given, [](double x) { return x != std::trunc(x); }))
    return computed_range_length(call.input(0), call.input(1), call.input(2));
  if (!call.is_known(0) || !call.is_known(1) || !call.is_known(2))
    return computed_range_length(call.input(0), call.input(1), call.input(2));
  const Index start = call.size(0), stop = call.size(1);
  return range_length(call.input(0), start, stop, call.size(2));
}

Value range(Call& call) {
  const DType dtype = call.dtype("dtype");
  const DType wide = arithmetic_type(dtype);
  const Value position = cast(call.builder().iota(length_of_range(call)), wide);
  const Value offset = position * call.scalar(2, wide);
  return cast(offset + call.scalar(0, wide), dtype);
}

Value evenly_spaced(Call& call) {
  const DType dtype = call.dtype("dtype");
  const Value first = call.scalar(0, dtype);
  const Value last = call.scalar(1, dtype);
  return cast(linspace(first, last, call.size(2)), dtype);
}

Value eye(Call& call) {
  const Index rows = call.size(0);
  const Index columns = call.size(1) == -1 ? rows : call.size(1);
  const Value row = append_axes(call.builder().iota(rows), 1);
  return cast(equal(row, call.builder().iota(columns)), call.dtype("dtype"));
}

template <bool kKeepsUpper>
Value triangular(Call& call) {
  return triangle(call.input(0), call.integer("diagonal"), kKeepsUpper);
}

Value named_diagonal(Call& call) {
  const Value x = call.input(0);
  return diagonal(x, call.axis("axis1", x.rank()), call.axis("axis2", x.rank()),
                  call.integer("offset"));
}

Value diag(Call& call) {
  const Value x = with_rank(call.input(0), 1, 2);
  const int64_t offset = call.integer("offset");
  const Value fill = call.constant(x.dtype(), call.real("padding_value"));
  return x.rank() == 2 ? diagonal(x, 0, 1, offset) : on_diagonal(x, offset, fill);
}

Value diag_embed(Call& call) {
  const Value matrices = on_diagonal(call.input(0), call.integer("offset"), 0);
  const int rank = matrices.rank();
  const std::vector<int> axes = axes_of(matrices, {call.integer("dim1"), call.integer("dim2")});
  std::vector<int> order(rank);
  for (int axis = 0, next = 0; axis < rank; ++axis)
    order[axis] = axis == axes[0] ? rank - 2 : axis == axes[1] ? rank - 1 : next++;
  return transpose(matrices, order);
}

Value one_hot(Call& call) {
  const Value classes = call.builder().iota(call.size(1));
  // The look-up fails the run for a class that does not exist.
  const Value hot = take(classes, from_front_only(call.input(0)), 0);
  return cast(equal(append_axes(hot, 1), classes), DType::F32);
}

Value sequence_mask(Call& call) {
  const Value lengths = call.input(0);
  // A negative maximum stands for the greatest of the lengths.
  const Value given = call.size_list(1);
  const Value greatest =
      cast(reduce_max(reshape(lengths, {product(lengths.shape())}), {0}), DType::I64);
  const Index longest = call.is_known(1) && !prove_at_most(call.size(1), -1)
                            ? call.size(1)
                            : size_from(where(less(given, 0), maximum(greatest, 0), given));
  const DType compared = is_float(lengths.dtype()) ? DType::F64 : DType::I64;
  const Value position = cast(call.builder().iota(longest), compared);
  return cast(less(position, append_axes(cast(lengths, compared), 1)), call.dtype("out_dtype"));
}

Values meshgrid(Call& call) {
  Values grids = call.list(0);
  Shape shape;
  for (const Value& line : grids) shape.push_back(product(with_rank(line, 0, 1).shape()));
  int later = static_cast<int>(grids.size());
  for (Value& grid : grids) grid = broadcast_to(append_axes(grid, --later), shape);
  return grids;
}

constexpr Operator kOperators[] = {
    {"arange", range},
    {"assign_value", assign_value},
    {"diag", diag},
    {"diag_embed", diag_embed},
    {"diagonal", named_diagonal},
    {"empty", empty},
    {"empty_like", empty_like},
    {"eye", eye},
    {"full", full},
    {"full_batch_size_like", full_batch_size_like},
    {"full_int_array", full_int_array},
    {"full_like", full_like},
    {"full_with_tensor", full_with_tensor},
    {"is_empty", [](Call& call) { return equal(element_count(call), 0); }},
    {"linspace", evenly_spaced},
    {"meshgrid", meshgrid},
    {"numel", element_count},
    {"one_hot", one_hot},
    {"sequence_mask", sequence_mask},
    {"shape", [](Call& call) { return cast(shape_of(call), DType::I32); }},
    {"shape64", shape_of},
    {"trace", [](Call& call) { return squeeze(reduce_sum(named_diagonal(call), {-1}), {-1}); }},
    {"tril", triangular<false>},
    {"triu", triangular<true>},
};

}  // namespace

std::span<const Operator> generator_operators() { return kOperators; }

}  // namespace braze::paddle
