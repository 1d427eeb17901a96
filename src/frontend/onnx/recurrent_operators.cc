// RNN, GRU and LSTM. A graph has no loops, so each is unrolled over a fixed length.

#include <algorithm>

#include "frontend/composites.h"
#include "frontend/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

constexpr int64_t kLongestSequence = 512;

enum RecurrentInput : uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

/// The hidden state and, for LSTM, the cell state: each `[batch, hidden]`.
using State = std::vector<Value>;

/// One step in one direction. Each vector has an element for each gate.
struct Step {
  /// What the input adds, with its bias.
  std::vector<Value> driven;
  /// The matrices and biases that apply to the hidden state.
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::vector<Value> peepholes;

  [[nodiscard]] Value recurrent(int gate, const Value& hidden) const {
    return matmul(hidden, swap_axes(weights[gate], 0, 1)) + biases[gate];
  }
  [[nodiscard]] Value total(int gate, const Value& hidden) const {
    return driven[gate] + recurrent(gate, hidden);
  }
};

State rnn_step(Call& /*call*/, const Step& step, const State& state) {
  return {tanh(step.total(0, state[0]))};
}

State gru_step(Call& call, const Step& step, const State& state) {
  const Value& hidden = state[0];
  const Value update = sigmoid(step.total(0, hidden));
  const Value reset = sigmoid(step.total(1, hidden));
  const Value candidate =
      tanh(call.flag("linear_before_reset") ? step.driven[2] + reset * step.recurrent(2, hidden)
                                            : step.total(2, reset * hidden));
  return {candidate + update * (hidden - candidate)};
}

State lstm_step(Call& call, const Step& step, const State& state) {
  if (call.flag("input_forget")) refuse("input_forget=1 is not supported");
  const auto gate = [&](int which, const Value& cell) {
    const Value total = step.total(which, state[0]);
    return sigmoid(step.peepholes.empty() ? total : total + step.peepholes[which] * cell);
  };
  const Value kept = gate(2, state[1]) * state[1];
  const Value input = gate(0, state[1]);
  const Value cell = kept + input * tanh(step.total(3, state[0]));
  const Value output = gate(1, cell);
  return {output * tanh(cell), cell};
}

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

Value row(const Value& x, int64_t position) { return squeeze(slice(x, 0, position, 1), {0}); }

Value stacked(std::vector<Value> parts, int axis) {
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

/// The hidden state at each step, and then each final state, for one of `directions`.
template <auto Advance, int Gates, int States>
std::vector<Value> sweep(Call& call, const Value& x, int directions, int direction, bool backward) {
  const int64_t length = x.dim(0).constant().value_or(0);
  if (length < 1 || length > kLongestSequence) {
    refuse("the sequence must have a fixed length from 1 to {}, not {}", kLongestSequence,
           x.dim(0));
  }
  const Index size = call.input(kR).dim(-1);
  if (const auto* declared = call.find<int64_t>("hidden_size");
      declared != nullptr && size != *declared) {
    refuse("hidden_size is {}, but the weights have {}", *declared, size);
  }
  const auto parameter = [&](int position, Shape shape) {
    shape.insert(shape.begin(), directions);
    return row(input_or_zeros(call, position, shape), direction);
  };
  const Shape gate_sizes(Gates, size);
  const auto biases = split(parameter(kBias, {size * Gates * 2}), 0, {size * Gates, size * Gates});
  const Value input_weights = parameter(kW, {size * Gates, call.input(kW).dim(-1)});
  const Value driven = matmul(x, swap_axes(input_weights, 0, 1)) + biases[0];
  Step step;
  step.weights = split(parameter(kR, {size * Gates, size}), 0, gate_sizes);
  step.biases = split(biases[1], 0, gate_sizes);
  if (States == 2 && call.optional_input(kPeepholes)) {
    step.peepholes = split(parameter(kPeepholes, {size * 3}), 0, {size, size, size});
  }
  State state;
  for (int i = 0; i < States; ++i) {
    state.push_back(
        call.flag("layout")
            ? row(swap_axes(input_or_zeros(call, kHidden + i, {x.dim(1), directions, size}), 0, 1),
                  direction)
            : parameter(kHidden + i, {x.dim(1), size}));
  }

  const auto lengths = call.optional_input(kLengths);
  std::vector<Value> history;
  for (int64_t done = 0; done < length; ++done) {
    const int64_t time = backward ? length - 1 - done : done;
    step.driven = split(row(driven, time), 1, gate_sizes);
    State next = Advance(call, step, state);
    history.push_back(next[0]);
    if (lengths) {
      const Value is_live = append_axes(less(time, *lengths), 1);
      history.back() = where(is_live, next[0], 0);
      for (int i = 0; i < States; ++i) next[i] = where(is_live, next[i], state[i]);
    }
    state = next;
  }
  if (backward) std::ranges::reverse(history);
  state.insert(state.begin(), stacked(history, 0));
  return state;
}

template <auto Advance, int Gates, int States>
std::vector<Value> recurrent(Call& call) {
  const Value given = call.input(kX);
  if (given.rank() != 3) refuse("input 0 must have 3 axes, not {}", to_string(given.shape()));
  const bool batch_first = call.flag("layout");
  const Value x = widen(batch_first ? swap_axes(given, 0, 1) : given);
  const auto heading = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = heading == "bidirectional" ? 2 : 1;

  std::vector<std::vector<Value>> parts(1 + States);
  for (int direction = 0; direction < directions; ++direction) {
    const std::vector<Value> swept = sweep<Advance, Gates, States>(
        call, x, directions, direction, direction == 1 || heading == "reverse");
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(swept[i]);
  }
  const Value y = stacked(parts[0], 1);
  std::vector<Value> results = {batch_first ? transpose(y, {2, 0, 1, 3}) : y};
  for (int i = 1; i <= States; ++i) results.push_back(stacked(parts[i], batch_first ? 1 : 0));
  for (Value& result : results) result = cast(result, given.dtype());
  return results;
}

constexpr Operator kOperators[] = {
    {"GRU", recurrent<gru_step, 3, 1>},
    {"LSTM", recurrent<lstm_step, 4, 2>},
    {"RNN", recurrent<rnn_step, 1, 1>},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace braze::onnx
