// The whole compiler, in order.

#include "codegen/codegen.h"
#include "driver/compilation.h"
#include "driver/pass_log.h"
#include "frontend/passes.h"
#include "frontend/rewrite.h"
#include "fusion/fusion.h"
#include "lowering/legality.h"
#include "lowering/passes.h"

namespace braze {
namespace {

Graph optimize(Graph graph, const Target& target, PassLog& log) {
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = map_bodies(graph, [&](const Graph& body) { return optimize(body, target, log); });
  // A CPU widens weights as it multiplies, but cuBLASLt takes operands of one type.
  graph = log.run("fold_constants", fold_constants, graph, !target.is_gpu());
  // While a convolution still has the views that it was built with.
  if (!target.is_gpu()) graph = log.run("winograd", use_winograd, graph);
  graph = log.run("simplify", simplify, graph);
  graph = log.run("common_subexpressions", merge_common_subexpressions, graph);
  // What is dead would count as a use of its operands.
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = log.run("reciprocals", use_reciprocals, graph);
  return log.run("dead_code", remove_dead_code, graph);
}

Function lower(const Kernel& kernel, const Variant& variant, bool is_last, const Target& target,
               PassLog& log) {
  Nest nest = replay(kernel, log.run("schedule", std::identity(), variant.schedule));
  nest.name += variant.suffix;
  log.time("prove_legal", prove_legal, nest);
  Function function = log.run("loops", build_loops, nest);
  if (target.is_gpu()) {
    function = log.run("narrow_indices", narrow_indices, function, !is_last);
    return log.run("inline_math", inline_math, function, target);
  }
  // Before vectorising, so that each piece gets whole vectors.
  function = log.run("split_at_guards", split_at_guards, function);
  function = log.run("vectorize", vectorize, function);
  function = log.run("inline_math", inline_math, function, target);
  return log.run("place_locals", place_locals, function);
}

Routine lower(const Kernel& kernel, const Target& target, bool allow_tf32, PassLog& log) {
  Routine routine{{}, target.is_gpu() ? find_matmul(kernel) : std::nullopt};
  if (routine.matmul) routine.matmul->allows_tf32 = allow_tf32;
  const std::vector<Variant> variants = log.time("schedule", choose_variants, kernel, target);
  for (const Variant& variant : variants) {
    log.set_subject(kernel.name + variant.suffix);
    Function function = lower(kernel, variant, &variant == &variants.back(), target, log);
    if (never_holds(function.precondition.sizes)) continue;
    if (routine.variants.emplace_back(std::move(function)).precondition.always_holds()) break;
  }
  log.set_subject("");
  return routine;
}

}  // namespace

void Compilation::run_pipeline(const Model& model, const CompileOptions& options, Expose expose) {
  const Target target = resolve_target(options.target);
  PassLog log;
  // Composites became primitives, and broadcasts explicit, as the model was built.
  source = log.run("shapes", infer_shapes, Builder::of(model));
  graph = optimize(source, target, log);
  program = log.run("fusion", fuse, graph, target, log.notes("fusion_decisions"));
  if (expose == Expose::EveryTensor) expose_temporaries();

  std::vector<Routine> routines;
  routines.reserve(program.kernels.size());
  for (const Kernel& kernel : program.kernels)
    routines.push_back(lower(kernel, target, options.allow_tf32, log));
  const Module module = log.run("memory_plan", plan_memory, graph, program, routines);

  const CudaProgram device = target.is_gpu()
                                 ? log.time("cuda", build_cuda, module, target, log.listings())
                                 : CudaProgram();
  const std::string object = log.time("llvm", emit_object, module, device, target, log.listings());
  const std::string library = log.time("link", link_shared_object, object);
  artifact.file_ = log.time("assemble", assemble_artifact, library, module);
  log.finish();
}

}  // namespace braze
