#include "frontend/importers/paddle/operators.h"

#include <algorithm>

#include "frontend/ops/movement.h"

namespace braze::paddle {
namespace {

constexpr Family kFamilies[] = {
    {"Elementwise", elementwise_operators},
    {"Activations", activation_operators},
    {"Sizes and positions", generator_operators},
    {"Random numbers", random_operators},
    {"Movement", movement_operators},
    {"Indexing", indexing_operators},
    {"Reductions", reduction_operators},
    {"Products and norms", layer_operators},
    {"Convolution, pooling and resampling", window_operators},
    {"Losses", loss_operators},
    {"Recurrent layers", recurrent_operators},
    {"Control flow", control_operators},
    {"Lists, in the `builtin` dialect", list_operators, "builtin."},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Operator* find_operator(std::string_view name) {
  if (name.ends_with('_')) name.remove_suffix(1);
  for (const Family& family : kFamilies) {
    if (!name.starts_with(family.dialect)) continue;
    const std::span<const Operator> table = family.operators();
    const auto found =
        std::ranges::find(table, name.substr(family.dialect.size()), &Operator::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

std::vector<int> axes_of(const Value& x, const std::vector<int64_t>& axes) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, std::max(x.rank(), 1));
    if (x.rank() > 0) result.push_back(axis);
  }
  return normalize_axes(result, x.rank());
}

Value with_rank(const Value& x, int least, int most) {
  if (x.rank() < least || x.rank() > most) {
    refuse("expected a tensor of rank {}{}, but got {}", x.rank() < least ? least : most,
           least == most      ? ""
           : x.rank() < least ? " or more"
                              : " or less",
           to_string(x.shape()));
  }
  return x;
}

bool has_channels_last(Call& call) {
  return call
      .choice("data_format",
              {"NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NCW", "NWC", "AnyLayout"})
      .ends_with('C');
}

Value channels_first_input(Call& call) {
  const Value x = with_rank(call.input(0), 2);
  return has_channels_last(call) ? move_axis(x, x.rank() - 1, 1) : x;
}

Value in_data_format(Call& call, const Value& x) {
  return has_channels_last(call) ? move_axis(x, 1, x.rank() - 1) : x;
}

Value paddle_slice(const Value& x, int axis, const Index& start, const Index& stop, int64_t step) {
  const auto bound = [](const Index& given) -> Index {
    const int64_t number = given.constant().value_or(0);
    if (number == INT32_MAX) return INT64_MAX;
    return number == INT32_MIN || number == -INT32_MAX ? Index(INT64_MIN) : given;
  };
  Value part = slice_between(x, axis, bound(start), bound(stop), step);
  if (step > 0 || !prove_at_most(start, -2)) return part;
  // Going backwards from before the first element gives nothing.
  return slice(part, axis, 0, min(part.dim(axis), max(max(start, INT32_MIN) + x.dim(axis) + 1, 0)));
}

}  // namespace braze::paddle
