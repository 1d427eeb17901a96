// RNN, GRU and LSTM.

#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/activations.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/recurrent.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

enum RecurrentInput : uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

using Names = std::vector<std::string_view>;

/// Hands out the numbers of a list in order, to the activations that take one.
class Parameters {
 public:
  Parameters(Call& call, std::string_view name) : list_(call.find<std::vector<float>>(name)) {}

  double next(double fallback) {
    return list_ != nullptr && taken_ < list_->size() ? (*list_)[taken_++] : fallback;
  }

 private:
  const std::vector<float>* list_;
  size_t taken_ = 0;
};

Activation activation(std::string_view name, Parameters& alphas, Parameters& betas) {
  using X = const Value&;
  if (name == "Relu") return relu;
  if (name == "Sigmoid") return sigmoid;
  if (name == "Softplus") return softplus;
  if (name == "Softsign") return softsign;
  if (name == "Tanh") return [](X x) { return tanh(x); };
  if (name == "Elu") return [a = alphas.next(1)](X x) { return elu(x, a); };
  if (name == "LeakyRelu") return [a = alphas.next(0.01F)](X x) { return leaky_relu(x, a); };
  if (name == "ThresholdedRelu")
    return [a = alphas.next(1)](X x) { return thresholded_relu(x, a); };
  if (name == "Affine") return [a = alphas.next(1), b = betas.next(0)](X x) { return a * x + b; };
  if (name == "ScaledTanh")
    return [a = alphas.next(1), b = betas.next(1)](X x) { return scaled_tanh(x, a, b); };
  if (name == "HardSigmoid")
    return [a = alphas.next(0.2F), b = betas.next(0.5)](X x) { return hard_sigmoid(x, a, b); };
  refuse("activation '{}' is not supported", name);
}

/// The node's activations: `defaults.size()` of them for each direction in turn.
std::vector<Activation> activations(Call& call, const Names& defaults, int directions) {
  const auto* names = call.find<Names>("activations");
  const size_t count = defaults.size() * directions;
  // The specification's default for RNN lists two activations, even for one direction.
  if (names != nullptr && names->size() != count && names->size() != 2 * defaults.size())
    refuse("attribute 'activations' must hold {} names, not {}", count, names->size());
  Parameters alphas(call, "activation_alpha");
  Parameters betas(call, "activation_beta");
  std::vector<Activation> functions;
  functions.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const auto name = names != nullptr ? (*names)[i] : defaults[i % defaults.size()];
    functions.push_back(activation(name, alphas, betas));
  }
  return functions;
}

Cell cell_of(Call& call, CellKind kind, int directions, int direction) {
  const Names defaults = kind == CellKind::Lstm  ? Names{"Sigmoid", "Tanh", "Tanh"}
                         : kind == CellKind::Gru ? Names{"Sigmoid", "Tanh"}
                                                 : Names{"Tanh"};
  const std::vector<Activation> all = activations(call, defaults, directions);
  const auto own = std::span(all).subspan(direction * defaults.size(), defaults.size());
  return {.kind = kind,
          .activations = {own.begin(), own.end()},
          .clip = call.real("clip", kInfinity),
          .resets_product = kind == CellKind::Gru && call.flag("linear_before_reset"),
          .couples_gates = kind == CellKind::Lstm && call.flag("input_forget")};
}

/// An input that must have `shape`, or zeros if it is left out.
Value input_or_zeros(Call& call, int position, const Shape& shape) {
  const auto x = call.optional_input(position);
  if (!x) return broadcast_to(call.builder().real_scalar(widen(call.input(kX)).dtype(), 0), shape);
  require_shape(*x, shape, fmt::format("input {}", position));
  return widen(*x);
}

/// Each sequence's length, as a column. One that is out of range fails the run as an index would.
std::optional<Value> sequence_ends(Call& call, const Value& x) {
  const auto lengths = call.optional_input(kLengths);
  if (!lengths) return std::nullopt;
  const Value checked = take(call.builder().iota(x.dim(0) + 1), from_front_only(*lengths), 0);
  return reshape(checked, {x.dim(1), 1});
}

/// One direction's part of a parameter that has a `shape` for each direction.
Value parameter_of(Call& call, int position, Shape shape, int directions, int direction) {
  shape.insert(shape.begin(), directions);
  return at_position(input_or_zeros(call, position, shape), 0, direction);
}

/// The hidden state at each step, and then each final state, for one of `directions`.
std::vector<Value> one_direction(Call& call, CellKind kind, const Value& x, int directions,
                                 int direction, bool backward) {
  const Index size = call.input(kR).dim(-1);
  if (const auto* declared = call.find<int64_t>("hidden_size");
      declared != nullptr && size != *declared) {
    refuse("hidden_size is {}, but the weights have {}", *declared, size);
  }
  const auto parameter = [&](int position, const Shape& shape) {
    return parameter_of(call, position, shape, directions, direction);
  };
  const Index width = size * gate_count(kind);
  const std::vector<Value> biases = split(parameter(kBias, {width * 2}), 0, {width, width});
  CellWeights weights = {parameter(kW, {width, call.input(kW).dim(-1)}),
                         parameter(kR, {width, size}), biases[0], biases[1]};
  if (kind == CellKind::Lstm && call.optional_input(kPeepholes))
    weights.peepholes = parameter(kPeepholes, {size * 3});
  std::vector<Value> initial;
  initial.reserve(state_count(kind));
  for (int i = 0; i < state_count(kind); ++i) {
    initial.push_back(
        call.flag("layout")
            ? at_position(input_or_zeros(call, kHidden + i, {x.dim(1), directions, size}), 1,
                          direction)
            : parameter(kHidden + i, {x.dim(1), size}));
  }

  const std::optional<Value> ends = sequence_ends(call, x);
  const auto [history, states] = run_cell(cell_of(call, kind, directions, direction), weights, x,
                                          stack(initial, 0), ends, backward);
  // As in onnxruntime, an empty sequence ends in zeros.
  const Value last = ends ? where(greater(*ends, 0), states, 0) : states;
  std::vector<Value> results = {history};
  for (int i = 0; i < state_count(kind); ++i) results.push_back(at_position(last, 0, i));
  return results;
}

template <CellKind kKind>
std::vector<Value> recurrent(Call& call) {
  const Value given = call.input(kX);
  if (given.rank() != 3) refuse("input 0 must have 3 axes, not {}", to_string(given.shape()));
  if (call.opset() < 7) call.ignore("output_sequence");  // The node's outputs say as much.
  const bool batch_first = call.flag("layout");
  const Value x = widen(batch_first ? swap_axes(given, 0, 1) : given);
  const auto heading = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = heading == "bidirectional" ? 2 : 1;

  std::vector<std::vector<Value>> parts(1 + state_count(kKind));
  for (int direction = 0; direction < directions; ++direction) {
    const std::vector<Value> found = one_direction(call, kKind, x, directions, direction,
                                                   direction == 1 || heading == "reverse");
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(found[i]);
  }
  const Value y = stack(parts[0], 1);
  std::vector<Value> results = {batch_first ? transpose(y, {2, 0, 1, 3}) : y};
  for (int i = 1; i <= state_count(kKind); ++i)
    results.push_back(stack(parts[i], batch_first ? 1 : 0));
  for (Value& result : results) result = cast(result, given.dtype());
  return results;
}

constexpr Operator kOperators[] = {
    {"GRU", recurrent<CellKind::Gru>},
    {"LSTM", recurrent<CellKind::Lstm>},
    {"RNN", recurrent<CellKind::Simple>},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace braze::onnx
