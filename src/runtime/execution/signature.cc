#include "runtime/execution/signature.h"

#include <unistd.h>

#include <cstring>

#include "runtime/failure.h"

namespace braze::runtime {
namespace {

braze_tensor_spec spec_of(const braze_port& port) {
  if (port.rank > BRAZE_MAX_RANK) {
    fail(BRAZE_BAD_ARTIFACT, "'", port.name, "' has ", port.rank,
         " axes, but an input or output may have at most ", BRAZE_MAX_RANK);
  }
  braze_tensor_spec spec{.name = port.name,
                         .dtype = static_cast<braze_dtype>(port.dtype),
                         .rank = static_cast<int32_t>(port.rank),
                         .shape = {},
                         .dims = {}};
  for (int axis = 0; axis < spec.rank; ++axis) {
    spec.shape[axis] = port.axes[axis].size;
    spec.dims[axis] = port.axes[axis].text;
  }
  return spec;
}

Signature::Origin origin_of(const braze_descriptor& descriptor, int64_t symbol) {
  using enum Signature::Origin::Kind;
  const std::span inputs(descriptor.ports, descriptor.input_count);
  for (size_t input = 0; input < inputs.size(); ++input) {
    const braze_port& port = inputs[input];
    for (int i = 0; port.element_symbols != nullptr && i < port.axes[0].size; ++i) {
      if (port.element_symbols[i] == symbol) return {Element, input, i};
    }
    for (int axis = 0; axis < port.rank; ++axis) {
      if (port.axes[axis].symbol == symbol) return {Axis, input, axis};
    }
  }
  for (int i = 0; descriptor.settings != nullptr && i < BRAZE_SETTING_COUNT; ++i) {
    if (descriptor.settings[i] == symbol) return {Setting, 0, i};
  }
  fail(BRAZE_BAD_ARTIFACT, "no input gives the size of '", descriptor.symbols[symbol].name, "'");
}

}  // namespace

Signature::Signature(const braze_descriptor& descriptor) : descriptor_(descriptor) {
  const auto input_count = static_cast<size_t>(descriptor.input_count);
  const auto output_count = static_cast<size_t>(descriptor.output_count);
  for (const braze_port& port : std::span(descriptor.ports, input_count + output_count)) {
    ports_.push_back(spec_of(port));
    first_sizes_.push_back(first_sizes_.back() + port.rank);
  }
  for_callers_ = {.target = descriptor.target,
                  .input_count = input_count,
                  .inputs = ports_.data(),
                  .output_count = output_count,
                  .outputs = ports_.data() + input_count};
  for (size_t input = 0; input < input_count; ++input) inputs_by_name_[ports_[input].name] = input;
  for (int64_t symbol = 0; symbol < descriptor.symbol_count; ++symbol) {
    symbol_origins_.push_back(origin_of(descriptor, symbol));
  }
  if (descriptor.settings != nullptr && descriptor.settings[BRAZE_SETTING_ENTROPY] >= 0 &&
      getentropy(&entropy_, sizeof entropy_) != 0)
    fail(BRAZE_BAD_ARTIFACT, "the model draws random numbers, and the system has no entropy");
}

// A forked child has its parent's bits, but must not draw its numbers.
int64_t Signature::entropy() const { return static_cast<int64_t>((entropy_ >> 1) ^ getpid()); }

std::optional<size_t> Signature::find_input(const char* name, size_t guess) const {
  if (guess < inputs().size() && std::strcmp(ports_[guess].name, name) == 0) return guess;
  const auto found = inputs_by_name_.find(name);
  return found != inputs_by_name_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace braze::runtime
