// If, Loop and Scan.

#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/undecided.h"
#include "support/sizes.h"

namespace braze::onnx {
namespace {

using Values = std::vector<Value>;

/// Lets sequences and empty optionals pass through a region, which knows only tensors. They have to
/// have the same form each time.
class Flattener {
 public:
  Values flatten(const Data& data) {
    Values tensors;
    std::vector<int64_t> form;
    for (const Datum& datum : data) {
      if (const Values* sequence = datum.sequence())
        tensors.insert(tensors.end(), sequence->begin(), sequence->end());
      if (datum.tensor() != nullptr) tensors.push_back(*datum.tensor());
      form.push_back(datum.sequence() ? std::ssize(*datum.sequence())
                     : datum.tensor() ? kTensor
                                      : kNothing);
    }
    if (form_ && form_->size() != form.size())
      refuse("the branches give {} and {} results", form_->size(), form.size());
    if (form_ && form_ != form) {
      refuse_until_fixed(
          "only a run could tell the length of a sequence, or whether an optional is empty: fix "
          "what decides that, with --dim for a size or --const for an input");
    }
    form_ = std::move(form);
    return tensors;
  }

  /// The data of the last `flatten`, and then each tensor that is left over.
  [[nodiscard]] Data restore(std::span<const Value> tensors) const {
    Data data;
    for (const int64_t length : form_.value()) {
      const auto part = tensors.first(length == kTensor ? 1 : std::max<int64_t>(length, 0));
      data.push_back(length == kNothing  ? Datum()
                     : length == kTensor ? Datum(part[0])
                                         : Datum(Values(part.begin(), part.end())));
      tensors = tensors.subspan(part.size());
    }
    data.insert(data.end(), tensors.begin(), tensors.end());
    return data;
  }

 private:
  static constexpr int64_t kTensor = -1, kNothing = -2;
  std::optional<std::vector<int64_t>> form_;
};

Data branch(Call& call) {
  // Mark both attributes as read, since a branch that cannot run is never built.
  call.ignore("then_branch");
  call.ignore("else_branch");
  Flattener flattener;
  const auto side = [&](std::string_view name) {
    return [&, name] { return flattener.flatten(call.subgraph_data(name)); };
  };
  return flattener.restore(cond(call.input(0), side("then_branch"), side("else_branch")));
}

/// One step of a Loop's body.
struct LoopOutputs {
  Index goes_on;
  Data carried;
  Values rows;
};

LoopOutputs step_of(Call& call, const Index& step, const Data& carried) {
  Builder& builder = call.builder();
  Data inputs = {builder.sizes({step}, {}), builder.integer_scalar(DType::Bool, 1)};
  // Exporters declare these two as scalars, or as vectors of one element.
  const Subgraph* body = call.find<Subgraph>("body");
  for (size_t i = 0; body != nullptr && i < std::min<size_t>((*body)->inputs.size(), 2); ++i) {
    if (const auto& shape = (*body)->inputs[i].shape; shape && shape->size() == 1)
      inputs[i] = reshape(*inputs[i].tensor(), {1});
  }
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  const Data outputs = call.subgraph_data("body", inputs);
  if (outputs.size() <= carried.size())
    refuse("its body gives {} outputs, for a condition and {} values", outputs.size(),
           carried.size());
  const auto rows = outputs.begin() + 1 + std::ssize(carried);
  return {truth_of(tensors_of({outputs[0]})[0]),
          {outputs.begin() + 1, rows},
          tensors_of({rows, outputs.end()})};
}

/// Builds every step, so that a sequence can grow.
Data unrolled(Call& call, int64_t count, Data carried) {
  std::vector<Values> stacks;
  for (int64_t step = 0; step < count; ++step) {
    const auto [goes_on, next, rows] = step_of(call, step, carried);
    carried = next;
    stacks.resize(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) stacks[i].push_back(rows[i]);
    if (goes_on == 0) break;
    if (goes_on != 1) refuse("it carries a sequence, so it cannot stop at a step that data decide");
  }
  for (const Values& rows : stacks) carried.emplace_back(stack(rows, 0));
  return carried;
}

Data repeat(Call& call) {
  LoopBounds bounds;
  if (const auto count = call.optional_input(0)) {
    // Exporters write a loop with no limit as one with the largest.
    const Index most = saturated_sizes_of(reshape(*count, {}))[0];
    if (!prove_at_most(kLargestComputedSize, most)) bounds.count = most;
  }
  if (const auto starts = call.optional_input(1)) bounds.starts = truth_of(*starts);
  const Data initial = call.data_from(2);
  const int64_t steps = bounds.count.value_or(0).constant().value_or(0);
  if (steps > 0 && bounds.starts == 1 && !std::ranges::all_of(initial, &Datum::tensor))
    return unrolled(call, steps, initial);

  Flattener flattener;
  const auto body = [&](const Index& step, const Values& carried) {
    const auto [goes_on, next, rows] = step_of(call, step, flattener.restore(carried));
    return Iteration{flattener.flatten(next), rows, goes_on};
  };
  return flattener.restore(loop(call.builder(), bounds, flattener.flatten(initial), body));
}

/// An attribute with an entry for each of `count` tensors, which are 0 by default.
std::vector<int64_t> one_for_each(Call& call, std::string_view name, size_t count) {
  const auto* list = call.find<std::vector<int64_t>>(name);
  if (list == nullptr) return std::vector<int64_t>(count);
  if (list->size() != count) refuse("'{}' must hold {} numbers, not {}", name, count, list->size());
  return *list;
}

/// A Scan of `inputs`, which have no axis for a batch.
Values scan_of(Call& call, Values inputs) {
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    refuse("it cannot scan {} of its {} inputs", count, inputs.size());
  Values sequences(inputs.end() - count, inputs.end());
  inputs.erase(inputs.end() - count, inputs.end());
  const auto axes = one_for_each(call, "scan_input_axes", count);
  const auto directions =
      one_for_each(call, call.opset() < 9 ? "directions" : "scan_input_directions", count);
  for (size_t i = 0; Value& sequence : sequences) {
    sequence = move_axis(sequence, normalize_axis(axes[i], sequence.rank()), 0);
    if (directions[i++] != 0) sequence = reversed(sequence, 0);
  }

  const auto advance = [&](Values given, const Values& rows) {
    given.insert(given.end(), rows.begin(), rows.end());
    const Values outputs = call.subgraph("body", given);
    const auto stacked = outputs.begin() + std::min(std::ssize(inputs), std::ssize(outputs));
    return Iteration{{outputs.begin(), stacked}, {stacked, outputs.end()}};
  };
  Values results = loop_over(call.builder(), sequences[0].dim(0), inputs, sequences, advance);
  const std::span stacks = std::span(results).subspan(inputs.size());
  const auto places = one_for_each(call, "scan_output_axes", stacks.size());
  const auto ends = one_for_each(call, "scan_output_directions", stacks.size());
  for (size_t i = 0; Value& rows : stacks) {
    if (ends[i] != 0) rows = reversed(rows, 0);
    rows = move_axis(rows, 0, normalize_axis(places[i++], rows.rank()));
  }
  return results;
}

Values scan(Call& call) {
  if (call.opset() >= 9) return scan_of(call, call.inputs());
  // In operator set 8, every tensor starts with an axis for a batch.
  const Values batches = tensors_of(call.data_from(1));
  if (batches.empty() || batches[0].rank() == 0) refuse("its inputs need an axis for a batch");
  return loop_over(
      call.builder(), batches[0].dim(0), {}, batches,
      [&](const Values&, const Values& inputs) { return Iteration{{}, scan_of(call, inputs)}; });
}

constexpr Operator kOperators[] = {{"If", branch}, {"Loop", repeat}, {"Scan", scan}};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace braze::onnx
