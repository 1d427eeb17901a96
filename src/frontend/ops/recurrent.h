#pragma once

// Recurrent layers. The input's share of every gate is one product, ahead of the loop.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "frontend/ops/rounding.h"

namespace braze {

enum class CellKind : uint8_t { Simple, Gru, Lstm };

using Activation = std::function<Value(const Value&)>;

struct Cell {
  CellKind kind;
  /// A simple cell has one activation. A GRU has one for its gates and one for its candidate. An
  /// LSTM has those two, and a third that it applies to the cell state to make the output.
  std::vector<Activation> activations;
  /// Each gate's block of the weights; or empty if the blocks are in gate order. For a GRU that is
  /// update, reset, candidate; for an LSTM, input, output, forget, candidate.
  std::vector<int> blocks = {};
  /// Each gate's input is clamped to `[-clip, clip]` before its activation.
  double clip = kInfinity;
  /// Whether a GRU applies its reset gate after the product with the hidden weights, or before it.
  bool resets_product = true;
  /// Whether an LSTM's forget gate is one minus its input gate.
  bool couples_gates = false;
};

int gate_count(CellKind kind);
/// An LSTM has a hidden state and a cell state. The others have only the first.
int state_count(CellKind kind);

/// One layer's parameters for one direction. Each has a block of rows for each gate.
struct CellWeights {
  Value input;
  Value hidden;
  Value input_bias;
  Value hidden_bias;
  /// What an LSTM's cell state adds to its input, output and forget gates.
  std::optional<Value> peepholes = {};
};

struct Recurrence {
  /// `[steps, batch, hidden]`: the hidden state after each step.
  Value history;
  /// `[states, batch, hidden]`
  Value last;
};

/// Runs `cell` over `x`, which is `[steps, batch, features]`, from the `initial` states. If
/// `lengths` is given, as `[batch, 1]`, the steps beyond each sequence's end keep the state, and
/// give zeros.
Recurrence run_cell(const Cell& cell, const CellWeights& weights, const Value& x,
                    const Value& initial, const std::optional<Value>& lengths, bool is_backward);

}  // namespace braze
