#include "frontend/ops/recurrent.h"

#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"

namespace braze {
namespace {

using Values = std::vector<Value>;

/// One step of a cell.
class Gates {
 public:
  Gates(const Cell& cell, const CellWeights& weights, const Index& size)
      : cell_(cell),
        size_(size),
        weights_(by_gate(weights.hidden, 0)),
        biases_(by_gate(weights.hidden_bias, 0)) {
    if (weights.peepholes) peepholes_ = split(*weights.peepholes, 0, {size, size, size});
  }

  /// The next state. `driven` is what the input adds to the gates.
  Values advance(const Value& driven, const Values& state) {
    driven_ = by_gate(driven, 1);
    if (cell_.kind == CellKind::Lstm) return lstm(state[0], state[1]);
    return {cell_.kind == CellKind::Gru ? gru(state[0]) : activate(0, sum(0, state[0]))};
  }

 private:
  [[nodiscard]] Value gru(const Value& hidden) const {
    const Value update = activate(0, sum(0, hidden));
    const Value reset = activate(0, sum(1, hidden));
    const Value candidate =
        activate(1, cell_.resets_product ? driven_[2] + reset * fed_back(2, hidden)
                                         : sum(2, reset * hidden));
    return candidate + update * (hidden - candidate);
  }

  [[nodiscard]] Values lstm(const Value& hidden, const Value& memory) const {
    const auto gate = [&](int which, const Value& seen) {
      const Value plain = sum(which, hidden);
      return activate(0, peepholes_.empty() ? plain : plain + peepholes_[which] * seen);
    };
    const Value input = gate(0, memory);
    const Value kept = (cell_.couples_gates ? 1 - input : gate(2, memory)) * memory;
    const Value next = kept + input * activate(1, sum(3, hidden));
    const Value output = gate(1, next);
    return {output * cell_.activations[2](next), next};
  }

  [[nodiscard]] Values by_gate(const Value& x, int axis) const {
    Values blocks = split(x, axis, Shape(gate_count(cell_.kind), size_));
    Values ordered;
    for (const int block : cell_.blocks) ordered.push_back(blocks.at(block));
    return ordered.empty() ? blocks : ordered;
  }
  [[nodiscard]] Value fed_back(int gate, const Value& hidden) const {
    return matmul(hidden, swap_axes(weights_[gate], 0, 1)) + biases_[gate];
  }
  [[nodiscard]] Value sum(int gate, const Value& hidden) const {
    return driven_[gate] + fed_back(gate, hidden);
  }
  [[nodiscard]] Value activate(int which, const Value& x) const {
    return cell_.activations[which](cell_.clip == kInfinity ? x
                                                            : clamp(x, -cell_.clip, cell_.clip));
  }

  const Cell& cell_;
  Index size_;
  /// Indexed by gate. `peepholes_` is empty, or covers the first three gates of an LSTM.
  Values weights_;
  Values biases_;
  Values peepholes_;
  Values driven_;
};

}  // namespace

int gate_count(CellKind kind) { return kind == CellKind::Lstm ? 4 : kind == CellKind::Gru ? 3 : 1; }
int state_count(CellKind kind) { return kind == CellKind::Lstm ? 2 : 1; }

Recurrence run_cell(const Cell& cell, const CellWeights& weights, const Value& x,
                    const Value& initial, const std::optional<Value>& lengths, bool is_backward) {
  const Index steps = x.dim(0);
  const auto in_order = [&](const Value& v) { return is_backward ? reversed(v, 0) : v; };
  Gates gates(cell, weights, initial.dim(2));
  Values sequences = {matmul(in_order(x), swap_axes(weights.input, 0, 1)) + weights.input_bias};
  if (lengths) sequences.push_back(in_order(less(positions(x, 0), *lengths)));

  Values start;
  for (int i = 0; i < state_count(cell.kind); ++i) start.push_back(at_position(initial, 0, i));
  Values results = loop_over(Builder::of(x), steps, start, sequences,
                             [&](const Values& state, const Values& rows) {
                               Values next = gates.advance(rows[0], state);
                               for (size_t i = 0; lengths && i < next.size(); ++i)
                                 next[i] = where(rows[1], next[i], state[i]);
                               return Iteration{next, {next[0]}};
                             });
  const Value history = results.back();
  results.pop_back();
  return {in_order(lengths ? where(sequences[1], history, 0) : history), stack(results, 0)};
}

}  // namespace braze
