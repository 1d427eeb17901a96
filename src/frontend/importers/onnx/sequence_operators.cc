// Sequences and optionals. Their lengths, and whether they are empty, are known when compiling.

#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/undecided.h"

namespace braze::onnx {
namespace {

using Values = std::vector<Value>;

/// The position in input `position`, counted from the front of `length` elements. It is at most
/// `last`, which is also the default.
int64_t place_in(Call& call, int position, int64_t length, int64_t last) {
  const int64_t given = call.optional_input(position) ? number_input(call, position) : last;
  if (given < -length || given > last) refuse("a sequence of {} has no position {}", length, given);
  return given < 0 ? given + length : given;
}

Value element_at(Call& call) {
  const Values sequence = call.sequence(0);
  const Index given = size_from(call.input(1), {});
  if (given.constant())
    return sequence[place_in(call, 1, std::ssize(sequence), std::ssize(sequence) - 1)];
  // Only a run knows the position, so all the elements need one shape.
  return take(stack(sequence, 0), size_scalar(call.input(1), given), 0);
}

Data insert(Call& call) {
  Values sequence = call.sequence(0);
  const int64_t place = place_in(call, 2, std::ssize(sequence), std::ssize(sequence));
  sequence.insert(sequence.begin() + place, call.input(1));
  return {sequence};
}

Data erase(Call& call) {
  Values sequence = call.sequence(0);
  sequence.erase(sequence.begin() +
                 place_in(call, 1, std::ssize(sequence), std::ssize(sequence) - 1));
  return {sequence};
}

Data empty_sequence(Call& call) {
  call.ignore("dtype");
  return {Values()};
}

Data split_to_sequence(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis(x.rank(), 0);
  const auto given = call.optional_input(1);
  const bool keeps_axis = call.flag("keepdims", true);
  if (given && given->rank() > 0) return {split(x, axis, call.sizes(1))};

  constexpr int64_t kLongestSequence = 1 << 16;
  const int64_t each = given ? number_input(call, 1) : 1;
  if (each < 1) refuse("the pieces cannot have the size {}", each);
  const auto length = x.dim(axis).constant();
  if (!length)
    refuse_until_fixed("the number of pieces depends on {}: pin that with --dim", x.dim(axis));
  if (*length / each > kLongestSequence)
    refuse("a sequence has at most {} elements", kLongestSequence);
  // The standard ignores `keepdims` beside any `split`, but PyTorch writes `unbind` with a split
  // of 1, and onnxruntime drops the axis.
  Values pieces;
  for (int64_t start = 0; start < *length; start += std::min(each, *length)) {
    pieces.push_back(keeps_axis || each > 1 ? slice(x, axis, start, std::min(each, *length - start))
                                            : at_position(x, axis, start));
  }
  return {pieces};
}

Value join_sequence(Call& call) {
  const Values parts = call.sequence(0);
  if (parts.empty()) refuse("the sequence is empty");
  const bool stacks = call.flag("new_axis");
  const int axis = call.axis(parts[0].rank() + (stacks ? 1 : 0), std::nullopt);
  return stacks ? stack(parts, axis) : concat(parts, axis);
}

Data map_sequence(Call& call) {
  const size_t length = call.sequence(0).size();
  const Data inputs = call.data_from(0);
  call.ignore("body");
  std::vector<Values> sequences(call.output_count());
  for (size_t i = 0; i < length; ++i) {
    Data given = inputs;
    for (Datum& datum : given) {
      if (datum.sequence() == nullptr) continue;
      if (datum.sequence()->size() != length) refuse("its sequences differ in length");
      datum = Value((*datum.sequence())[i]);
    }
    const Values outputs = call.subgraph("body", tensors_of(given));
    if (outputs.size() != sequences.size()) refuse("its body gives {} outputs", outputs.size());
    for (size_t output = 0; output < outputs.size(); ++output)
      sequences[output].push_back(outputs[output]);
  }
  return {sequences.begin(), sequences.end()};
}

Value length_of(Call& call) {
  return call.builder().integer_scalar(DType::I64, std::ssize(call.sequence(0)));
}

Data optional(Call& call) {
  call.ignore("type");
  return {call.datum(0)};
}

Data content_of(Call& call) {
  if (call.datum(0).is_nothing()) refuse("the optional is empty");
  return {call.datum(0)};
}

Value has_content(Call& call) {
  return call.builder().integer_scalar(DType::Bool, call.datum(0).is_nothing() ? 0 : 1);
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", join_sequence},
    {"Optional", optional},
    {"OptionalGetElement", content_of},
    {"OptionalHasElement", has_content},
    {"SequenceAt", element_at},
    {"SequenceConstruct", [](Call& call) { return Data{call.inputs()}; }},
    {"SequenceEmpty", empty_sequence},
    {"SequenceErase", erase},
    {"SequenceInsert", insert},
    {"SequenceLength", length_of},
    {"SequenceMap", map_sequence},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace braze::onnx
