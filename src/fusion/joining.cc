#include "fusion/joining.h"

#include <algorithm>
#include <numeric>

#include "ir/kernel/back_to_back.h"

namespace braze {
namespace {

std::string_view kind_of(const Kernel& kernel) {
  if (const auto form = find_back_to_back(kernel.stages))
    return form->online || !form->takes_one_pass() ? "attention" : "dots";
  if (std::ranges::any_of(kernel.stages, &Stage::is_contraction)) return "dot";
  if (kernel.stages[0].is_scan()) return "scan";
  if (kernel.stages[0].is_sort()) return "sort";
  if (kernel.stages[0].is_scatter()) return "scatter";
  const bool reduces =
      std::ranges::any_of(kernel.stages, [](auto& s) { return s.combiner.has_value(); });
  return reduces ? "reduce" : "map";
}

/// Adds all of `part` to `program`, and returns its steps.
host::Steps append_whole(Program& program, DistinctKernels& kernels, const Program& part) {
  const auto first = static_cast<TensorId>(program.tensors.size());
  std::vector<TensorId> tensors(part.tensors.size());
  std::iota(tensors.begin(), tensors.end(), first);
  for (Slot slot : part.tensors) {
    for (TensorId* other : {&slot.whole, &slot.updates}) *other += *other >= 0 ? first : 0;
    program.tensors.push_back(std::move(slot));
  }
  return append_launches(program, kernels, part, tensors);
}

}  // namespace

Digest digest_of(const Kernel& kernel) {
  Digest digest;
  for (const Buffer& buffer : kernel.buffers)
    digest.add(buffer.name).add(name_of(buffer.dtype)).add(buffer.overwrites);
  for (const Stage& stage : kernel.stages) {
    digest.add(stage.buffer).add(stage.value->digest).add(static_cast<int64_t>(stage.kind));
    digest.add(static_cast<int64_t>(stage.combiner.value_or(Op::Input)))
        .add(std::ssize(stage.axes));
    for (const Index& e : joined(stage.all_axes(), stage.subscripts))
      digest.add(Polynomial::digest(e));
  }
  return digest;
}

int DistinctKernels::add(Program& program, Kernel kernel) {
  const auto [entry, is_new] = known_.emplace(digest_of(kernel), program.kernels.size());
  kernel.name = fmt::format("{}{}", kind_of(kernel), entry->second);
  if (is_new) program.kernels.push_back(std::move(kernel));
  return entry->second;
}

host::Steps append_launches(Program& program, DistinctKernels& kernels, const Program& part,
                            std::span<const TensorId> tensors) {
  const size_t first_launch = program.launches.size();
  for (Launch launch : part.launches) {
    for (TensorId& argument : launch.arguments) argument = tensors[argument];
    launch.kernel = kernels.add(program, part.kernels[launch.kernel]);
    program.launches.push_back(std::move(launch));
  }
  for (Chain chain : part.chains) {
    chain.first += first_launch;
    chain.end += first_launch;
    program.chains.push_back(std::move(chain));
  }
  host::Steps steps = part.steps;
  host::for_each_step(steps, [&](host::Step& step) {
    for (TensorId* tensor : tensors_of(step)) *tensor = tensors[*tensor];
    if (auto* stretch = std::get_if<host::Launches>(&step))
      *stretch = {stretch->first + first_launch, stretch->end + first_launch};
  });
  return steps;
}

bool updates_in_place_like(const Program& special, const Program& usual) {
  return std::ranges::all_of(usual.aliases, [&](const PortAlias& alias) {
    return std::ranges::any_of(special.aliases, [&](const PortAlias& other) {
      return other.output_port == alias.output_port && other.input_port == alias.input_port;
    });
  });
}

Program with_alternative(const Program& usual, const Index& condition, const Program& special) {
  Program program;
  DistinctKernels kernels;
  // The usual side comes first, so that its kernels and tensors keep their numbers.
  host::Steps usual_steps = append_whole(program, kernels, usual);
  host::Steps special_steps = append_whole(program, kernels, special);
  // The other program was made from other nodes.
  for (Slot& slot : std::span(program.tensors).subspan(usual.tensors.size())) slot.node = -1;
  program.steps = {
      host::Fork{1 - condition, std::move(usual_steps), std::move(special_steps), true}};
  program.aliases = usual.aliases;
  return program;
}

}  // namespace braze
