#include "runtime/execution/signature.h"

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

Signature::InputAxis origin_of(const braze_descriptor& descriptor, int64_t symbol) {
  for (int64_t input = 0; input < descriptor.input_count; ++input) {
    const braze_port& port = descriptor.ports[input];
    for (int axis = 0; axis < port.rank; ++axis) {
      if (port.axes[axis].symbol == symbol) return {static_cast<size_t>(input), axis};
    }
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
}

std::optional<size_t> Signature::find_input(const char* name, size_t guess) const {
  if (guess < inputs().size() && std::strcmp(ports_[guess].name, name) == 0) return guess;
  const auto found = inputs_by_name_.find(name);
  return found != inputs_by_name_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace braze::runtime
