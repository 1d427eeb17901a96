#include "explain/describe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "explain/work.h"
#include "lowering/passes.h"

namespace braze::explain {
namespace {

/// The code of each function in an assembly listing, keyed by its name without the ".label" suffix.
std::map<std::string, std::string> split_assembly(const std::string& listing) {
  std::map<std::string, std::string> functions;
  std::string* current = nullptr;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".Lfunc_end")) current = nullptr;
    const size_t colon = line.find(':');
    if (current == nullptr && colon != std::string::npos && line[0] >= 'a' && line[0] <= 'z') {
      // The first function of a name is the kernel's body. Its entry and launcher follow.
      const auto [entry, is_new] = functions.try_emplace(line.substr(0, line.find_first_of(".:")));
      if (is_new) current = &entry->second;
    }
    if (current != nullptr && !line.starts_with("\t.")) *current += line + "\n";
  }
  return functions;
}

std::map<std::string, std::string> split_cuda(const std::string& listing) {
  std::map<std::string, std::string> functions;
  constexpr std::string_view kStart = "\n// A block is ";
  for (size_t start = listing.find(kStart); start != std::string::npos;) {
    const size_t end = listing.find(kStart, start + 1);
    const std::string code = listing.substr(start + 1, end - start - 1);
    const size_t name_end = code.find("(\n");
    const size_t name_start = code.rfind(' ', name_end) + 1;
    functions[code.substr(name_start, name_end - name_start)] = code;
    start = end;
  }
  return functions;
}

std::string shape_of(const Kernel& kernel) {
  std::vector<std::string> sweeps;
  for (const Stage& stage : kernel.stages) {
    Axes inner = stage.all_axes();
    std::erase_if(inner, [&](const Index& axis) { return contains(kernel.outer, axis); });
    const std::string text = to_string(extents_of(inner));
    if (!inner.empty() && std::ranges::count(sweeps, text) == 0) sweeps.push_back(text);
  }
  return fmt::format("{}{}{}", to_string(extents_of(kernel.outer)), sweeps.empty() ? "" : " by ",
                     fmt::join(sweeps, " and "));
}

std::string condition_of(const Precondition& precondition) {
  std::vector<std::string> parts;
  for (const Index& slack : precondition.sizes) {
    const int64_t offset = Polynomial::offset(slack);
    const bool is_limit = prove_at_most(slack, offset);
    parts.push_back(is_limit ? fmt::format("{} <= {}", offset - slack, offset)
                             : fmt::format("{} >= {}", slack - offset, -offset));
  }
  if (precondition.is_aligned) parts.emplace_back("every tensor is aligned");
  return fmt::to_string(fmt::join(parts, " and "));
}

/// Neighbouring steps that do the same to several stages share a line, as "l0, l1: parallel 1".
std::string steps_of(const Schedule& schedule) {
  std::string text;
  std::string last_action;
  for (const Step& step : schedule) {
    const std::string line = to_string(step);
    const size_t colon = line.find(':');
    const std::string action = line.substr(colon);
    if (action == last_action) {
      text.insert(text.size() - action.size() - 1, ", " + line.substr(0, colon));
    } else {
      text += line + "\n";
    }
    last_action = action;
  }
  return text;
}

TensorText describe_tensor(const Compilation& compilation, TensorId id) {
  const Slot& slot = compilation.program.tensors[id];
  const Slot& whole = compilation.program.tensors[owner_of(compilation.program, id)];
  const std::string type = fmt::format("{}{}", name_of(slot.dtype), to_string(slot.shape));
  const Graph& graph = compilation.graph;
  switch (whole.kind) {
    case Slot::Kind::Input:
      return {TensorText::Kind::Input, graph.inputs[whole.port].name, type};
    case Slot::Kind::Output:
      return {TensorText::Kind::Output, graph.outputs[whole.port - graph.inputs.size()].name, type};
    case Slot::Kind::Constant:
      return {TensorText::Kind::Constant, "", type};
    case Slot::Kind::Temporary:
    case Slot::Kind::Part:
    case Slot::Kind::Band:
      break;
  }
  return {TensorText::Kind::Temporary, "", type};
}

std::string repeats_of(const Launch& launch) {
  Index steps = 1;
  for (const std::optional<Index>& length : launch.loops) {
    if (!length) return "any number of";
    steps = steps * *length;
  }
  return launch.loops.empty() ? "" : to_string(steps);
}

std::string why_apart(const Program& program, size_t producer, size_t consumer, size_t argument) {
  const Launch& launch = program.launches[consumer];
  if (const auto found = launch.reasons.find(argument); found != launch.reasons.end())
    return found->second;
  const auto between = std::span(program.launches).subspan(producer, consumer - producer);
  if (std::ranges::any_of(between,
                          [&](const Launch& other) { return other.depth != launch.depth; }))
    return "a branch or a loop starts or ends between them";
  if (program.kernels[launch.kernel].buffers[argument].storage == Storage::Updated)
    return "a scatter changes a whole tensor in place";
  return "a long reduction is cut into pieces for the threads, and then finished";
}

}  // namespace

std::vector<KernelText> describe_kernels(const Compilation& compilation, const Target& target) {
  const auto code = target.is_gpu() ? split_cuda(compilation.listings.at("cu"))
                                    : split_assembly(compilation.listings.at("s"));
  std::vector<KernelText> kernels;
  for (const Kernel& kernel : compilation.program.kernels) {
    KernelText text{kernel.name, shape_of(kernel), to_string(kernel), {}};
    for (const Variant& variant : *compilation.schedules.find(kernel)) {
      Nest nest = replay(kernel, variant.schedule);
      nest.name += variant.suffix;
      // A variant that no sizes can select was not compiled.
      if (!code.contains(nest.name)) continue;
      const Function loops = build_loops(nest);
      text.variants.push_back({nest.name, condition_of(loops.precondition),
                               steps_of(variant.schedule), to_string(loops), code.at(nest.name)});
    }
    // On a GPU, every variant but the last also needs sizes that 32-bit indices can hold.
    for (size_t i = 0; target.is_gpu() && i + 1 < text.variants.size(); ++i) {
      std::string& condition = text.variants[i].condition;
      condition += condition.empty() ? "indices fit in 32 bits" : " and indices fit in 32 bits";
    }
    kernels.push_back(std::move(text));
  }
  return kernels;
}

std::vector<LaunchText> describe_launches(const Compilation& compilation) {
  const Program& program = compilation.program;
  std::map<TensorId, size_t> last_writer;
  std::vector<LaunchText> launches;
  for (const Launch& launch : program.launches) {
    const size_t position = launches.size();
    LaunchText& text = launches.emplace_back(static_cast<size_t>(launch.kernel), launch.nodes);
    text.bytes = to_string(bytes_moved(program, launch, nullptr));
    text.repeats = repeats_of(launch);
    if (const Chain* chain = range_holding(program.chains, position))
      text.chain = {chain->first, chain->end - 1};

    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const TensorId tensor = owner_of(program, launch.arguments[i]);
      const auto writer = last_writer.find(tensor);
      if (writer != last_writer.end() && writer->second != position &&
          std::ranges::count(text.producers, writer->second, &Producer::launch) == 0) {
        text.producers.push_back({writer->second, why_apart(program, writer->second, position, i)});
      }
      const Storage use = program.kernels[launch.kernel].buffers[i].storage;
      const bool writes = use == Storage::Output || use == Storage::Updated;
      (writes ? text.writes : text.reads)
          .push_back(describe_tensor(compilation, launch.arguments[i]));
      if (writes) last_writer[tensor] = position;
    }
  }
  return launches;
}

}  // namespace braze::explain
