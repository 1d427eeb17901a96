// SimpleRNN, GRU and LSTM.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/random.h"
#include "frontend/ops/recurrent.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

enum RecurrentOperand : uint8_t { kX, kStates, kWeights, kLengths, kDropoutState };

Cell cell_of(Call& call) {
  const auto mode = call.choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
  const Activation squash = [](const Value& x) { return tanh(x); };
  // Paddle's blocks are input, forget, candidate, output (LSTM) and reset, update, candidate (GRU).
  if (mode == "LSTM") return {CellKind::Lstm, {sigmoid, squash, squash}, {0, 3, 1, 2}};
  if (mode == "GRU") return {CellKind::Gru, {sigmoid, squash}, {1, 0, 2}};
  return {CellKind::Simple, {mode == "RNN_TANH" ? squash : relu}};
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
  if (std::ssize(initial) != state_count(cell.kind))
    refuse("it needs {} initial states, not {}", state_count(cell.kind), initial.size());
  for (Value& state : initial)
    state = reshape(widen(state), {count, given.dim(1), call.positive("hidden_size")});
  call.ignore("input_size");  // The weights say the same.
  call.ignore_input(kDropoutState);
  const Value rate = call.constant(DType::F32, call.real("dropout_prob"));
  const bool drops = !call.flag("is_test") && call.real("dropout_prob") != 0;
  const int64_t seed = call.integer("seed");
  std::optional<Value> lengths = call.optional_input(kLengths);
  if (lengths) lengths = reshape(cast(*lengths, DType::I64), {given.dim(1), 1});

  Value x = widen(given);
  Values finals;
  for (int64_t first = 0; first < count; first += directions) {
    if (drops && first > 0)
      x = dropout(x, dropout_mask(call.draw_bits(x.shape(), seed), rate), rate, false);
    Values outputs;
    for (int64_t i = first; i < first + directions; ++i) {
      const auto matrix = [&](int64_t which) {
        return with_rank(widen(weights[2 * i + which]), 2, 2);
      };
      const auto bias = [&](int64_t which) {
        return with_rank(widen(weights[2 * (count + i) + which]), 1, 1);
      };
      const CellWeights own = {matrix(0), matrix(1), bias(0), bias(1)};
      const auto [history, last] =
          run_cell(cell, own, x, at_position(stack(initial, 0), 1, i), lengths, i > first);
      outputs.push_back(history);
      finals.push_back(last);
    }
    x = concat(outputs, 2);
  }
  // Random numbers come from the model's seed, so the dropout's state is empty.
  Values results = {cast(x, given.dtype()), call.builder().constant(Tensor(DType::U8, {0}))};
  const Value last = cast(stack(finals, 1), given.dtype());
  for (int i = 0; i < state_count(cell.kind); ++i) results.push_back(at_position(last, 0, i));
  return results;
}

constexpr Operator kOperators[] = {{"rnn", recurrent}};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace braze::paddle
