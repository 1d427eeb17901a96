// The whole compiler, in order.

#include "codegen/codegen.h"
#include "driver/compilation.h"
#include "driver/pass_log.h"
#include "frontend/passes.h"
#include "fusion/fusion.h"
#include "lowering/legality.h"
#include "lowering/passes.h"

namespace braze {
namespace {

Graph optimize(Graph graph, PassLog& log) {
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = log.run("fold_constants", fold_constants, graph);
  graph = log.run("simplify", simplify, graph);
  graph = log.run("common_subexpressions", merge_common_subexpressions, graph);
  // What is dead would count as a use of its operands.
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = log.run("reciprocals", use_reciprocals, graph);
  return log.run("dead_code", remove_dead_code, graph);
}

Function lower(const Kernel& kernel, const Target& target, PassLog& log) {
  const Nest nest = replay(kernel, log.run("schedule", choose_schedule, kernel, target));
  log.time("prove_legal", prove_legal, nest);
  Function function = log.run("loops", build_loops, nest);
  // Before vectorising, so that each piece gets whole vectors.
  function = log.run("split_at_guards", split_at_guards, function);
  function = log.run("vectorize", vectorize, function);
  function = log.run("inline_math", inline_math, function, target);
  return log.run("place_locals", place_locals, function);
}

}  // namespace

void Compilation::run_pipeline(const Model& model, const CompileOptions& options, Expose expose) {
  const Target target = find_target(options.target);
  PassLog log;
  // Composites became primitives, and broadcasts explicit, as the model was built.
  source = log.run("shapes", infer_shapes, Builder::of(model));
  graph = optimize(source, log);
  program = log.run("fusion", fuse, graph, target, log.notes("fusion_decisions"));
  if (expose == Expose::EveryTensor) expose_temporaries();

  std::vector<Function> functions;
  for (const Kernel& kernel : program.kernels) {
    log.set_subject(kernel.name);
    functions.push_back(lower(kernel, target, log));
  }
  log.set_subject("");
  const Module module = log.run("memory_plan", plan_memory, graph, program, functions);

  const std::string object = log.time("llvm", emit_object, module, target, log.listings());
  const std::string library = log.time("link", link_shared_object, object);
  artifact.file_ = log.time("assemble", assemble_artifact, library, module);
  log.finish();
}

}  // namespace braze
