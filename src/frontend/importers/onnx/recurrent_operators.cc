// RNN, GRU and LSTM. The input's share of every gate is one product, ahead of the loop.

#include <algorithm>
#include <functional>

#include "frontend/composites.h"
#include "frontend/control_flow.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/rearranging.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

enum RecurrentInput : uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

using Activation = std::function<Value(const Value&)>;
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
  if (name == "Softsign") return [](X x) { return x / (1 + abs(x)); };
  if (name == "Tanh") return [](X x) { return tanh(x); };
  if (name == "Elu") return [a = alphas.next(1)](X x) { return elu(x, a); };
  if (name == "LeakyRelu") return [a = alphas.next(0.01F)](X x) { return leaky_relu(x, a); };
  if (name == "ThresholdedRelu")
    return [a = alphas.next(1)](X x) { return where(greater(x, a), x, 0); };
  if (name == "Affine") return [a = alphas.next(1), b = betas.next(0)](X x) { return a * x + b; };
  if (name == "ScaledTanh")
    return [a = alphas.next(1), b = betas.next(1)](X x) { return a * tanh(b * x); };
  if (name == "HardSigmoid")
    return [a = alphas.next(0.2F), b = betas.next(0.5)](X x) { return hard_sigmoid(x, a, b); };
  refuse("activation '{}' is not supported", name);
}

/// As many as there are `defaults`, for each direction in turn.
std::vector<Activation> activations(Call& call, const Names& defaults, int directions) {
  const auto* names = call.find<Names>("activations");
  const size_t count = defaults.size() * directions;
  // RNN's own default lists two, even for one direction.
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

/// The hidden state and, for LSTM, the cell state: each `[batch, hidden]`.
using State = std::vector<Value>;

/// One step in one direction. Each vector of values has an element for each gate.
struct Step {
  /// What the input adds, with its bias.
  std::vector<Value> driven;
  /// The matrices and biases that apply to the hidden state.
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::vector<Value> peepholes;
  std::span<const Activation> activations;
  double clip;

  [[nodiscard]] Value recurrent(int gate, const Value& hidden) const {
    return matmul(hidden, swap_axes(weights[gate], 0, 1)) + biases[gate];
  }
  [[nodiscard]] Value total(int gate, const Value& hidden) const {
    return driven[gate] + recurrent(gate, hidden);
  }
  [[nodiscard]] Value activate(int which, const Value& x) const {
    return activations[which](clip == kInfinity ? x : clamp(x, -clip, clip));
  }
};

State rnn_step(Call& /*call*/, const Step& step, const State& state) {
  return {step.activate(0, step.total(0, state[0]))};
}

State gru_step(Call& call, const Step& step, const State& state) {
  const Value& hidden = state[0];
  const Value update = step.activate(0, step.total(0, hidden));
  const Value reset = step.activate(0, step.total(1, hidden));
  const Value candidate = step.activate(1, call.flag("linear_before_reset")
                                               ? step.driven[2] + reset * step.recurrent(2, hidden)
                                               : step.total(2, reset * hidden));
  return {candidate + update * (hidden - candidate)};
}

State lstm_step(Call& call, const Step& step, const State& state) {
  const auto gate = [&](int which, const Value& cell) {
    const Value total = step.total(which, state[0]);
    return step.activate(0, step.peepholes.empty() ? total : total + step.peepholes[which] * cell);
  };
  const Value input = gate(0, state[1]);
  const Value kept = (call.flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1];
  const Value cell = kept + input * step.activate(1, step.total(3, state[0]));
  const Value output = gate(1, cell);
  return {output * step.activations[2](cell), cell};
}

struct Cell {
  State (*advance)(Call&, const Step&, const State&);
  int gates;
  int states;
  Names activations;
};

/// An input that must have `shape`, or zeros if it is left out.
Value input_or_zeros(Call& call, int position, const Shape& shape) {
  const auto x = call.optional_input(position);
  if (!x) return broadcast_to(call.builder().real_scalar(widen(call.input(kX)).dtype(), 0), shape);
  if (!std::ranges::equal(x->shape(), shape, [&](const Index& a, const Index& b) {
        return call.builder().facts().assume_equal(a, b);
      })) {
    refuse("input {} must have the shape {}, not {}", position, to_string(shape),
           to_string(x->shape()));
  }
  return widen(*x);
}

Value at(const Value& x, int axis, const Index& position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

Value row(const Value& x, const Index& position) { return at(x, 0, position); }

Value stacked(std::vector<Value> parts, int axis) {
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

/// Each sequence's length, as a column. One that is out of range fails the run as an index would.
std::optional<Value> sequence_ends(Call& call, const Value& x) {
  const auto lengths = call.optional_input(kLengths);
  if (!lengths) return std::nullopt;
  const Value checked = take(call.builder().iota(x.dim(0) + 1), from_front_only(*lengths), 0);
  return reshape(checked, {x.dim(1), 1});
}

/// The hidden state at each step, and then each final state, for one of `directions`.
std::vector<Value> sweep(Call& call, const Cell& cell, const Value& x, int directions,
                         int direction, bool backward) {
  const Index size = call.input(kR).dim(-1);
  if (const auto* declared = call.find<int64_t>("hidden_size");
      declared != nullptr && size != *declared) {
    refuse("hidden_size is {}, but the weights have {}", *declared, size);
  }
  const auto parameter = [&](int position, Shape shape) {
    shape.insert(shape.begin(), directions);
    return row(input_or_zeros(call, position, shape), direction);
  };
  const Shape gate_sizes(cell.gates, size);
  const Index width = size * cell.gates;
  const auto biases = split(parameter(kBias, {width * 2}), 0, {width, width});
  const std::vector<Activation> functions = activations(call, cell.activations, directions);
  Step step{.driven = {},
            .weights = split(parameter(kR, {width, size}), 0, gate_sizes),
            .biases = split(biases[1], 0, gate_sizes),
            .peepholes = {},
            .activations = std::span(functions).subspan(direction * cell.activations.size()),
            .clip = call.real("clip", kInfinity)};
  if (cell.states == 2 && call.optional_input(kPeepholes))
    step.peepholes = split(parameter(kPeepholes, {size * 3}), 0, {size, size, size});
  State initial;
  for (int i = 0; i < cell.states; ++i) {
    initial.push_back(
        call.flag("layout")
            ? at(input_or_zeros(call, kHidden + i, {x.dim(1), directions, size}), 1, direction)
            : parameter(kHidden + i, {x.dim(1), size}));
  }

  const Index length = x.dim(0);
  const auto in_order = [&](const Value& v) {
    return backward ? slice(v, 0, length - 1, length, -1) : v;
  };
  const Value input_weights = parameter(kW, {width, call.input(kW).dim(-1)});
  std::vector<Value> sequences = {matmul(in_order(x), swap_axes(input_weights, 0, 1)) + biases[0]};
  const std::optional<Value> ends = sequence_ends(call, x);
  // Whether each step is within its sequence.
  if (ends) sequences.push_back(in_order(less(positions(x, 0), *ends)));
  const Value states = recur(stacked(initial, 0), length, sequences,
                             [&](const Value& joined, const std::vector<Value>& rows) {
                               State state;
                               for (int i = 0; i < cell.states; ++i)
                                 state.push_back(row(joined, i));
                               step.driven = split(rows[0], 1, gate_sizes);
                               State next = cell.advance(call, step, state);
                               for (int i = 0; i < cell.states && rows.size() > 1; ++i)
                                 next[i] = where(rows[1], next[i], state[i]);
                               return stacked(next, 0);
                             });

  const Value history = at(slice(states, 0, 1, length), 1, 0);
  std::vector<Value> results = {in_order(ends ? where(sequences[1], history, 0) : history)};
  // As in onnxruntime, an empty sequence ends in zeros.
  const Value last = ends ? where(greater(*ends, 0), row(states, length), 0) : row(states, length);
  for (int i = 0; i < cell.states; ++i) results.push_back(row(last, i));
  return results;
}

std::vector<Value> recurrent(Call& call, const Cell& cell) {
  const Value given = call.input(kX);
  if (given.rank() != 3) refuse("input 0 must have 3 axes, not {}", to_string(given.shape()));
  if (call.opset() < 7) call.ignore("output_sequence");  // The node's outputs say as much.
  const bool batch_first = call.flag("layout");
  const Value x = widen(batch_first ? swap_axes(given, 0, 1) : given);
  const auto heading = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = heading == "bidirectional" ? 2 : 1;

  std::vector<std::vector<Value>> parts(1 + cell.states);
  for (int direction = 0; direction < directions; ++direction) {
    const std::vector<Value> swept =
        sweep(call, cell, x, directions, direction, direction == 1 || heading == "reverse");
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(swept[i]);
  }
  const Value y = stacked(parts[0], 1);
  std::vector<Value> results = {batch_first ? transpose(y, {2, 0, 1, 3}) : y};
  for (int i = 1; i <= cell.states; ++i) results.push_back(stacked(parts[i], batch_first ? 1 : 0));
  for (Value& result : results) result = cast(result, given.dtype());
  return results;
}

constexpr Operator kOperators[] = {
    {"GRU", [](Call& call) { return recurrent(call, {gru_step, 3, 1, {"Sigmoid", "Tanh"}}); }},
    {"LSTM",
     [](Call& call) { return recurrent(call, {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}); }},
    {"RNN", [](Call& call) { return recurrent(call, {rnn_step, 1, 1, {"Tanh"}}); }},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace braze::onnx
