#include "driver/compilation.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "braze/runtime.h"
#include "codegen/codegen.h"
#include "codegen/cuda/nvrtc.h"
#include "driver/files.h"
#include "driver/progress.h"
#include "frontend/builder/builder.h"
#include "frontend/passes/rewrite.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"

namespace braze {

namespace {

void check_ports(const Graph& graph) {
  if (graph.outputs.empty()) refuse("the model has no outputs");
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const auto& [name, node, _] : *ports) {
      const size_t rank = graph[node].shape.size();
      if (rank > BRAZE_MAX_RANK)
        refuse("'{}' has {} axes, and the most is {}", name, rank, BRAZE_MAX_RANK);
    }
  }
}

/// A node whose value, in row-major order, is what `slot` holds in memory. Appends a cast or a
/// transpose to `graph` if one is needed.
NodeId as_stored(Graph& graph, const Slot& slot) {
  NodeId id = slot.node;
  if (graph[id].dtype != slot.dtype)
    id =
        append(graph, {.op = Op::Cast, .dtype = slot.dtype, .shape = slot.shape, .operands = {id}});
  if (slot.order.empty()) return id;
  Node turned{
      .op = Op::Transpose, .dtype = slot.dtype, .shape = {}, .operands = {id}, .axes = slot.order};
  for (const int axis : slot.order) turned.shape.push_back(slot.shape[axis]);
  return append(graph, std::move(turned));
}

}  // namespace

Target resolve_target(const std::string& name) {
  if (name.find(',') != std::string::npos)
    refuse("only one target can be checked, explained or scheduled at a time, got '{}'", name);
  return find_target(name == "cuda" ? fmt::format("cuda:sm_{}", local_cuda_architecture()) : name);
}

std::vector<std::string> targets_in(const std::string& list) {
  if (list.find(',') == std::string::npos) return {list};
  std::map<std::pair<int, std::string>, std::string> ranked;
  for (size_t begin = 0, end = 0; end < list.size(); begin = end + 1) {
    end = std::min(list.find(',', begin), list.size());
    const std::string name = list.substr(begin, end - begin);
    const Target target = resolve_target(name);
    if (target.family != CpuFamily::X86)
      refuse("targets '{}': {} needs an artifact of its own, as the others hold x86-64 code", list,
             name);
    if (!ranked.emplace(std::pair(target.cuda_architecture, target.name), name).second)
      refuse("targets '{}' name {} twice", list, target.name);
  }
  std::vector<std::string> names;
  names.reserve(ranked.size());
  for (const auto& [rank, name] : ranked) names.push_back(name);
  return names;
}

Compilation::Compilation(Model model, const CompileOptions& options, Goal goal, CodeStore* code) {
  const std::string file = Builder::of(model).source();
  try {
    check_ports(Builder::of(model).graph());
    CodeStore own_code;
    run_pipeline(std::move(model), options, goal, code != nullptr ? *code : own_code);
  } catch (const Error& error) {
    if (file.empty()) throw;
    refuse("{}: {}", file, error.what());
  }
  artifact.op_count_ = static_cast<int>(
      std::ranges::count_if(graph.nodes, [](const Node& node) { return !node.operands.empty(); }));
  for (const Launch& launch : program.launches) {
    artifact.kernels_.push_back({program.kernels[launch.kernel].name, launch.nodes});
  }
}

void Compilation::expose_temporaries() {
  // The tensors that the host's steps name, and those of computed sizes, cannot be plain outputs.
  std::set<TensorId> hidden;
  host::for_each_step(program.steps, [&](host::Step& step) {
    for (const TensorId* id : tensors_of(step)) hidden.insert(*id);
  });
  const SymbolNames given = names_of(symbols_of(graph));
  const auto is_given = [&](const Index& size) { return mentions_only(size, given); };
  for (const Launch& launch : program.launches) {
    for (const TensorId id : launch.arguments) {
      Slot& slot = program.tensors[id];
      if (slot.kind != Slot::Kind::Temporary || slot.node < 0 || hidden.contains(id) ||
          !std::ranges::all_of(slot.shape, is_given))
        continue;
      slot.kind = Slot::Kind::Output;
      slot.port = static_cast<int>(graph.inputs.size() + graph.outputs.size());
      const std::string& origin = graph[slot.node].origin;
      const std::string name =
          fmt::format("%{}{}", slot.node, origin.empty() ? "" : " of " + origin);
      graph.outputs.push_back({name, as_stored(graph, slot)});
    }
  }
}

Artifact Compilation::bundle(Model model, CompileOptions options, CodeStore& code) {
  Artifact artifact;
  std::vector<LinkedModule> members;
  const std::vector<std::string> targets = targets_in(options.target);
  for (const std::string& target : targets) {
    options.target = target;
    Compilation compilation(&target == &targets.back() ? std::exchange(model, {}) : model, options,
                            Goal::Module, &code);
    artifact = compilation.artifact;
    members.push_back(std::move(compilation.linked));
  }
  announce("packing the weights");
  artifact.file_ = assemble_artifact(std::move(members));
  return artifact;
}

Artifact compile(const Model& model, const CompileOptions& options) {
  CodeStore code;
  return Compilation::bundle(model, options, code);
}

std::string schedules_of(const Model& model, const CompileOptions& options) {
  return Compilation(model, options, Compilation::Goal::Schedules).schedules.text();
}

void save(const Artifact& artifact, const std::filesystem::path& path) {
  write_file_atomically(path, artifact.bytes());
}

}  // namespace braze
