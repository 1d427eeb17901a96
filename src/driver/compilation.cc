#include "driver/compilation.h"

#include <algorithm>

#include "driver/files.h"
#include "frontend/builder.h"
#include "frontend/rewrite.h"
#include "ir/diagnostics.h"

namespace braze {

namespace {

/// A node whose row-major elements are those of `slot` in memory.
NodeId as_stored(Graph& graph, const Slot& slot) {
  if (slot.order.empty()) return slot.node;
  Node turned{.op = Op::Transpose,
              .dtype = slot.dtype,
              .shape = {},
              .operands = {slot.node},
              .axes = slot.order};
  for (const int axis : slot.order) turned.shape.push_back(slot.shape[axis]);
  return append(graph, std::move(turned));
}

}  // namespace

Compilation::Compilation(const Model& model, const CompileOptions& options, Expose expose) {
  try {
    if (Builder::of(model).graph().outputs.empty()) refuse("the model has no outputs");
    run_pipeline(model, options, expose);
  } catch (const Error& error) {
    const std::string& file = Builder::of(model).source();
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
  for (const Launch& launch : program.launches) {
    for (const TensorId id : launch.arguments) {
      Slot& slot = program.tensors[id];
      if (slot.kind != Slot::Kind::Temporary || slot.node < 0) continue;
      slot.kind = Slot::Kind::Output;
      slot.port = static_cast<int>(graph.inputs.size() + graph.outputs.size());
      const std::string& origin = graph[slot.node].origin;
      const std::string name =
          fmt::format("%{}{}", slot.node, origin.empty() ? "" : " of " + origin);
      graph.outputs.push_back({name, as_stored(graph, slot)});
    }
  }
}

Artifact compile(const Model& model, const CompileOptions& options) {
  return Compilation(model, options, Compilation::Expose::Outputs).artifact;
}

void save(const Artifact& artifact, const std::filesystem::path& path) {
  write_file_atomically(path, artifact.bytes());
}

}  // namespace braze
