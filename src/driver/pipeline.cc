// The whole compiler, in order.

#include "driver/pipeline.h"

#include <algorithm>

#include "codegen/codegen.h"
#include "driver/compilation.h"
#include "driver/labels.h"
#include "driver/progress.h"
#include "driver/record_lookup.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "fusion/fusion.h"
#include "fusion/share_buffers.h"
#include "ir/diagnostics.h"
#include "lowering/legality.h"
#include "lowering/passes.h"
#include "lowering/tied_weights.h"
#include "target/dot_products.h"

namespace braze {
namespace {

Function lower_variant(const Kernel& kernel, const Variant& variant, bool is_last,
                       const Target& target, PassLog& log) {
  Nest nest = replay(kernel, log.run("schedule", std::identity(), variant.schedule));
  nest.name += variant.suffix;
  check_machine(nest, target);
  log.time("prove_legal", prove_legal, nest);
  Function function = log.run("loops", build_loops, nest);
  if (target.is_gpu()) {
    check_shared_memory(function, target);
    function = log.run("branch_on_whole_tiles", branch_on_whole_tiles, function);
    function = log.run("narrow_indices", narrow_indices, function, !is_last);
    return log.run("inline_math", inline_math, function, target);
  }
  // Split before vectorising, so that each piece of a loop gets whole vectors.
  function = log.run("split_at_guards", split_at_guards, function);
  function = log.run("vectorize", vectorize, function, target);
  function = log.run("pick_strided_lanes", pick_strided_lanes, function);
  function = log.run("inline_math", inline_math, function, target);
  function = log.run("skip_unread_folds", skip_unread_folds, function);
  return log.run("place_locals", place_locals, function);
}

bool checks_before_updating(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op == Op::Setting && node.number == static_cast<int>(Setting::Shares);
  });
}

std::vector<const DotInstruction*> narrow_instructions(const Target& target) {
  // Tensor cores lay out their own operands, so they need no words.
  static constexpr DotInstruction kSigned = {"", {}, DType::I8, DType::I8, DType::I32, 1};
  static constexpr DotInstruction kUnsigned = {"", {}, DType::U8, DType::I8, DType::I32, 1};
  if (target.cuda_architecture >= MatrixInstruction::kOldestArchitecture)
    return {&kSigned, &kUnsigned};
  return dot_instructions_of(target);
}

Graph optimize_region(Graph graph, const Target& target, PassLog& log) {
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return !node.regions.empty(); })) {
    graph = log.run("sink_into_regions", sink_into_regions, graph);
    graph = map_regions(graph,
                        [&](const Graph& region) { return optimize_region(region, target, log); });
    graph = log.run("dead_code", remove_dead_code, graph);
  }
  graph = log.run("fold_constants", fold_constants, graph, 0);
  graph = log.run("integer_products", multiply_integers, graph, narrow_instructions(target));
  graph = log.run("dead_code", remove_dead_code, graph);
  // A CPU widens large weights as it multiplies, but cuBLASLt takes operands of one type.
  constexpr int64_t kSmallestLargeWeight = 4096;
  graph = log.run("fold_constants", fold_constants, graph,
                  target.is_gpu() ? Interval::kNoMax : kSmallestLargeWeight);
  // Winograd comes before `simplify`, which changes the views by which it recognises a convolution.
  if (!target.is_gpu()) graph = log.run("winograd", use_winograd, graph, target.precision);
  for (const DotInstruction* instruction : dot_instructions_of(target)) {
    if (instruction->left != DType::BF16) continue;
    graph = log.run("bfloat16_products", multiply_bfloat16, graph, *instruction,
                    target.precision == Precision::BFloat16);
  }
  graph = log.run("separate_windows", separate_windows, graph);
  if (target.is_gpu()) graph = log.run("whole_rows", replace_whole_rows, graph);
  // A GPU has no other sort.
  constexpr int64_t kLongestCountedRow = 64;
  graph = log.run("sort_by_counting", sort_by_counting, graph,
                  target.is_gpu() ? Interval::kNoMax : kLongestCountedRow);
  graph = log.run("simplify", simplify, graph);
  graph = log.run("sinks", separate_sinks, graph);
  graph = log.run("common_subexpressions", merge_common_subexpressions, graph);
  if (target.is_gpu()) {
    // Between two merges: it looks for one `x` in several sums, and writes their parts for each.
    graph = log.run("variances", take_variances_by_pieces, graph);
    graph = log.run("common_subexpressions", merge_common_subexpressions, graph);
  }
  // Before `reciprocals`, where even a dead comparison would keep a division from being replaced.
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = log.run("reciprocals", use_reciprocals, graph, target.precision);
  return log.run("dead_code", remove_dead_code, graph);
}

std::vector<Routine> lower_all(const Program& program, const Scheduler& scheduler,
                               const Target& target, PassLog& log) {
  // A look-up comes last, so that it can read a tied constant as a product has packed it.
  std::vector<int> order;
  for (const bool looks_up : {false, true}) {
    for (int i = 0; i < std::ssize(program.kernels); ++i) {
      if (looks_up_a_constant(program.kernels[i]) == looks_up) order.push_back(i);
    }
  }
  std::vector<Routine> routines(order.size());
  const std::vector<std::string> labels = kernel_labels(program);
  for (int done = 0; const int i : order) {
    announce(fmt::format("lowering kernel {} of {}", ++done, order.size()));
    const Kernel& kernel = program.kernels[i];
    const std::vector<Packing> tied = find_tied_packings(program, i, routines);
    routines[i] =
        lower(reading_packed(kernel, tied), log.time("schedule", scheduler, kernel), target, log);
    routines[i].label = labels[i];
    for (Function& variant : routines[i].variants)
      variant.packings.insert(variant.packings.end(), tied.begin(), tied.end());
  }
  return routines;
}

}  // namespace

Routine lower(const Kernel& kernel, const std::vector<Variant>& variants, const Target& target,
              PassLog& log) {
  Routine routine{{}, target.is_gpu() ? find_matmul(kernel) : std::nullopt};
  if (routine.matmul) routine.matmul->allows_tf32 = target.allows_tf32;
  routine.sizes = kernel.sizes;
  routine.copy_padding = padding_of_copy(kernel);

  for (const Variant& variant : variants) {
    log.set_kernel(kernel.name + variant.suffix);
    Function function = lower_variant(kernel, variant, &variant == &variants.back(), target, log);
    if (never_holds(function.precondition.sizes)) continue;
    if (routine.variants.emplace_back(std::move(function)).precondition.always_holds()) break;
  }
  log.set_kernel("");
  if (routine.variants.empty() || !routine.variants.back().precondition.always_holds())
    refuse("the last variant of kernel {} has to serve every size", kernel.name);
  for (const Function& variant : routine.variants) {
    if (variant.packings != routine.variants.back().packings)
      refuse("{} packs constants unlike the last variant of its kernel", variant.name);
  }
  return routine;
}

Graph optimize(Graph graph, const Target& target, PassLog& log) {
  graph = log.run("dead_code", remove_dead_code, graph);
  return optimize_region(log.run("check_before_updating", check_before_updating, graph), target,
                         log);
}

LinkedModule build_module(const Graph& graph, const Program& program, const Scheduler& scheduler,
                          const Target& target, PassLog& log) {
  const std::vector<Routine> routines = lower_all(program, scheduler, target, log);
  const Module module = log.run("memory_plan", plan_memory, graph, program, routines);

  announce(fmt::format("generating code for {} kernels", routines.size()));
  const CudaProgram device = target.is_gpu()
                                 ? log.time("cuda", build_cuda, module, target, log.listings())
                                 : CudaProgram();
  const std::string object = log.time("llvm", emit_object, module, device, target, log.listings());
  return {log.time("link", link_shared_object, object), module.weights, module.weights_bytes};
}

void Compilation::run_pipeline(const Model& model, const CompileOptions& options, Goal goal) {
  Target target = resolve_target(options.target);
  target.precision = options.precision;
  target.allows_tf32 = options.allow_tf32;
  if (goal == Goal::Kernels) target.forms_chains = false;
  ScheduleFile edited(options.schedules);
  const std::optional<Records> records = Records::open_to_read(options.records);
  const RecordLookup lookup(records, target);
  PassLog log(goal == Goal::Explanation ? &listings : nullptr);
  announce("simplifying");
  // Composites became primitives, and broadcasts explicit, as the model was built.
  source = log.run("shapes", infer_shapes, Builder::of(model));
  graph = optimize(source, target, log);
  announce("fusing");
  program =
      log.run("fusion", fuse, graph, target, log.notes("fusion_decisions"), lookup.overrule());
  if (goal == Goal::Kernels) return log.finish();
  if (goal == Goal::ExposeEveryTensor) {
    expose_temporaries();
  } else {
    program =
        log.run("share_buffers", share_buffers, std::move(program), checks_before_updating(graph));
  }

  edited.fit(program.kernels, target);
  const auto schedule = [&](const Kernel& kernel) {
    const std::vector<Variant>* given = edited.find(kernel);
    if (given == nullptr) return lookup.variants(kernel, target);
    if (reachable(kernel, *given).size() < given->size())
      refuse("a variant of kernel {} comes after one that serves every size", kernel.name);
    return *given;
  };
  if (goal == Goal::Schedules || goal == Goal::Explanation) {
    for (const Kernel& kernel : program.kernels)
      schedules.add(kernel, reachable(kernel, schedule(kernel)));
  }
  if (goal != Goal::Schedules) linked = build_module(graph, program, schedule, target, log);
  if (goal != Goal::Schedules && goal != Goal::Module) {
    announce("packing the weights");
    artifact.file_ = log.time("assemble", assemble_artifact, std::vector{linked});
  }
  log.finish();
}

}  // namespace braze
