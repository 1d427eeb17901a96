// SimpleRNN, GRU and LSTM. The input's share of every gate is one product, ahead of the loop.

#include "frontend/control_flow.h"
#include "frontend/importers/paddle/operators.h"

namespace braze::paddle {
namespace {

using X = const Value&;

enum RecurrentOperand : uint8_t { kX, kStates, kWeights, kLengths, kDropoutState };

/// The next state, from what the input and the hidden state add to each gate. A state is the hidden
/// one and, for an LSTM, the cell's.
using Step = Values (*)(const Values& driven, const Values& fed_back, const Values& state);

Values tanh_step(const Values& driven, const Values& fed_back, const Values& /*state*/) {
  return {tanh(driven[0] + fed_back[0])};
}

Values relu_step(const Values& driven, const Values& fed_back, const Values& /*state*/) {
  return {relu(driven[0] + fed_back[0])};
}

Values gru_step(const Values& driven, const Values& fed_back, const Values& state) {
  const Value reset = sigmoid(driven[0] + fed_back[0]);
  const Value update = sigmoid(driven[1] + fed_back[1]);
  const Value candidate = tanh(driven[2] + reset * fed_back[2]);
  return {candidate + update * (state[0] - candidate)};
}

Values lstm_step(const Values& driven, const Values& fed_back, const Values& state) {
  const auto total = [&](int gate) { return driven[gate] + fed_back[gate]; };
  const Value kept = sigmoid(total(1)) * state[1];
  const Value input = sigmoid(total(0));
  const Value cell = kept + input * tanh(total(2));
  const Value output = sigmoid(total(3));
  return {output * tanh(cell), cell};
}

struct Cell {
  Step advance;
  int gates;
  int states;
};

Cell cell_of(Call& call) {
  const auto mode = call.choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
  if (mode == "LSTM") return {lstm_step, 4, 2};
  if (mode == "GRU") return {gru_step, 3, 1};
  return {mode == "RNN_TANH" ? tanh_step : relu_step, 1, 1};
}

Value at(X x, int axis, const Index& position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

/// One layer in one direction.
struct Sweep {
  Value input_weight;
  Value hidden_weight;
  Value input_bias;
  Value hidden_bias;
  /// `[states, batch, hidden]`
  Value initial;
  bool is_backward;
};

/// The hidden state at each step, and the final states. `is_live` says which steps are within their
/// sequence: the others keep the state, and give zeros.
std::pair<Value, Value> run(const Cell& cell, const Sweep& sweep, X x,
                            const std::optional<Value>& is_live) {
  const Index length = x.dim(0);
  const Shape gate_sizes(cell.gates, sweep.initial.dim(2));
  const auto in_order = [&](X v) { return sweep.is_backward ? reversed(v, 0) : v; };
  const Values weights = split(sweep.hidden_weight, 0, gate_sizes);
  const Values biases = split(sweep.hidden_bias, 0, gate_sizes);
  Values sequences = {matmul(in_order(x), swap_axes(sweep.input_weight, 0, 1)) + sweep.input_bias};
  if (is_live) sequences.push_back(in_order(*is_live));

  const Value states = recur(sweep.initial, length, sequences, [&](X joined, const Values& rows) {
    Values state, fed_back;
    for (int i = 0; i < cell.states; ++i) state.push_back(at(joined, 0, i));
    for (int i = 0; i < cell.gates; ++i)
      fed_back.push_back(matmul(state[0], swap_axes(weights[i], 0, 1)) + biases[i]);
    Values next = cell.advance(split(rows[0], 1, gate_sizes), fed_back, state);
    for (int i = 0; i < cell.states && is_live; ++i) next[i] = where(rows[1], next[i], state[i]);
    return stack(next, 0);
  });
  const Value history = in_order(at(slice(states, 0, 1, length), 1, 0));
  return {is_live ? where(*is_live, history, 0) : history, at(states, 0, length)};
}

/// The last layer's outputs, the state of the dropout, and each final state.
Values recurrent(Call& call) {
  const Cell cell = cell_of(call);
  const Value given = with_rank(call.input(kX), 3, 3);
  const int directions = call.flag("is_bidirec") ? 2 : 1;
  const Values weights = call.list(kWeights);
  const int64_t count = std::ssize(weights) / 4;
  if (weights.size() % (4 * directions) != 0 || count / directions != call.integer("num_layers"))
    refuse("it needs two weights and two biases for each layer and direction, not {} tensors",
           weights.size());
  Values initial = call.list(kStates);
  if (std::ssize(initial) != cell.states)
    refuse("it needs {} initial states, not {}", cell.states, initial.size());
  for (Value& state : initial)
    state = reshape(widen(state), {count, given.dim(1), call.positive("hidden_size")});
  call.ignore("input_size");  // The weights say the same.
  call.ignore_input(kDropoutState);
  const Value rate = call.constant(DType::F32, call.real("dropout_prob"));
  const bool drops = !call.flag("is_test") && call.real("dropout_prob") != 0;
  const int64_t seed = call.integer("seed");
  std::optional<Value> is_live;
  if (const auto lengths = call.optional_input(kLengths))
    is_live = less(positions(given, 0), reshape(cast(*lengths, DType::I64), {given.dim(1), 1}));

  Value x = widen(given);
  Values finals;
  for (int64_t first = 0; first < count; first += directions) {
    if (drops && first > 0) x = upscaled(x, survivors(call, x.shape(), rate, seed), rate);
    Values outputs;
    for (int64_t i = first; i < first + directions; ++i) {
      const auto matrix = [&](int64_t which) {
        return with_rank(widen(weights[2 * i + which]), 2, 2);
      };
      const auto bias = [&](int64_t which) {
        return with_rank(widen(weights[2 * (count + i) + which]), 1, 1);
      };
      const Sweep sweep = {matrix(0), matrix(1), bias(0), bias(1), at(stack(initial, 0), 1, i),
                           i > first};
      const auto [history, last] = run(cell, sweep, x, is_live);
      outputs.push_back(history);
      finals.push_back(last);
    }
    x = concat(outputs, 2);
  }
  // Random numbers come from the model's seed, so the dropout's state is empty.
  Values results = {cast(x, given.dtype()), call.builder().constant(Tensor(DType::U8, {0}))};
  const Value last = cast(stack(finals, 1), given.dtype());
  for (int i = 0; i < cell.states; ++i) results.push_back(at(last, 0, i));
  return results;
}

constexpr Operator kOperators[] = {{"rnn", recurrent}};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace braze::paddle
