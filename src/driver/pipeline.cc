// The whole compiler, in order.

#include "driver/pipeline.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "codegen/codegen.h"
#include "driver/compilation.h"
#include "driver/labels.h"
#include "driver/pins.h"
#include "driver/progress.h"
#include "driver/record_lookup.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "fusion/fusion.h"
#include "fusion/joining.h"
#include "fusion/share_buffers.h"
#include "ir/diagnostics.h"
#include "ir/parallel.h"
#include "lowering/legality.h"
#include "lowering/own_sizes.h"
#include "lowering/passes.h"
#include "lowering/spread.h"
#include "lowering/tied_weights.h"
#include "target/dot_products.h"

namespace braze {
namespace {

Function loops_of(const Kernel& kernel, const Variant& variant, const Target& target,
                  PassLog& log) {
  Nest nest = replay(kernel, log.run("schedule", std::identity(), variant.schedule));
  nest.name += variant.suffix;
  check_machine(nest, target);
  log.time("prove_legal", prove_legal, nest);
  return log.run("spread", spread_tasks, log.run("loops", build_loops, nest), nest);
}

Function finish_loops(Function function, bool is_last, const Target& target, PassLog& log) {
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

std::vector<const DotInstruction*> narrow_instructions(const Graph& graph, const Target& target) {
  // Tensor cores lay out their own operands, so they need no words.
  static constexpr DotInstruction kSigned = {"", {}, DType::I8, DType::I8, DType::I32, 1};
  static constexpr DotInstruction kUnsigned = {"", {}, DType::U8, DType::I8, DType::I32, 1};
  if (target.cuda_architecture >= MatrixInstruction::kOldestArchitecture)
    return {&kSigned, &kUnsigned};
  std::vector<const DotInstruction*> instructions = dot_instructions_of(target);
  const bool is_narrow = target.precision == Precision::BFloat16 ||
                         std::ranges::any_of(graph.nodes, [](const Node& node) {
                           return size_of(node.dtype) <= 2 && node.dtype != DType::Bool;
                         });
  // Without one instruction, a product takes the next that fits, or else plain arithmetic.
  std::erase_if(instructions, [&](const DotInstruction* instruction) {
    return is_narrow && target.choose({fmt::format("use.{}", instruction->name), 1, {0, 1}}) == 0;
  });
  return instructions;
}

Graph optimize_region(Graph graph, const Target& target, PassLog& log) {
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return !node.regions.empty(); })) {
    graph = log.run("sink_into_regions", sink_into_regions, graph);
    graph = map_regions(graph,
                        [&](const Graph& region) { return optimize_region(region, target, log); });
    graph = log.run("dead_code", remove_dead_code, graph);
  }
  graph = log.run("fold_constants", fold_constants, graph, 0);
  const std::vector<const DotInstruction*> instructions = narrow_instructions(graph, target);
  graph = log.run("integer_products", multiply_integers, graph, instructions);
  graph = log.run("dead_code", remove_dead_code, graph);
  // A CPU widens large weights as it multiplies, but cuBLASLt takes operands of one type.
  constexpr int64_t kSmallestLargeWeight = 4096;
  graph = log.run("fold_constants", fold_constants, graph,
                  target.is_gpu() ? Interval::kNoMax : kSmallestLargeWeight);
  // Winograd comes before `simplify`, which changes the views by which it recognises a convolution.
  if (!target.is_gpu())
    graph = log.run("winograd", use_winograd, graph, target.precision, target.choose);
  for (const DotInstruction* instruction : instructions) {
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
  std::vector<Routine> routines(program.kernels.size());
  const std::vector<std::string> labels = kernel_labels(program);
  std::atomic<size_t> started = 0;
  // A look-up comes last, so that it can read a tied constant as a product has packed it.
  for (const bool looks_up : {false, true}) {
    std::vector<std::pair<int, std::vector<Packing>>> jobs;
    for (int i = 0; i < std::ssize(routines); ++i) {
      if (looks_up_a_constant(program.kernels[i]) != looks_up) continue;
      jobs.emplace_back(
          i, looks_up ? find_tied_packings(program, i, routines) : std::vector<Packing>());
    }
    parallel_for(jobs.size(), log.threads(), [&](size_t job) {
      announce(fmt::format("lowering kernel {} of {}", ++started, routines.size()));
      const auto& [i, tied] = jobs[job];
      const Kernel& kernel = program.kernels[i];
      routines[i] =
          lower(reading_packed(kernel, tied), log.time("schedule", scheduler, kernel), target, log);
      routines[i].label = labels[i];
      for (Function& variant : routines[i].variants)
        variant.packings.insert(variant.packings.end(), tied.begin(), tied.end());
    });
  }
  return routines;
}

}  // namespace

Routine lower(const Kernel& kernel, const std::vector<Variant>& variants, const Target& target,
              PassLog& log) {
  Routine routine{{}, target.is_gpu() ? find_matmul(kernel) : std::nullopt};
  if (routine.matmul) routine.matmul->allows_tf32 = target.allows_tf32;
  routine.copy_padding = padding_of_copy(kernel);
  for (const Variant& variant : variants) {
    log.set_kernel(kernel.name + variant.suffix);
    Function function = loops_of(kernel, variant, target, log);
    if (never_holds(function.precondition.sizes)) continue;
    // On a GPU, a later pass may assume more.
    const Precondition& assumed = routine.variants.emplace_back(std::move(function)).precondition;
    if (assumed.always_holds() && !target.is_gpu()) break;
  }
  routine = log.time("own_sizes", with_own_sizes, std::move(routine));

  for (std::vector<Function> all = std::exchange(routine.variants, {});
       const Function& loops : all) {
    log.set_kernel(loops.name);
    Function function = finish_loops(loops, &loops == &all.back(), target, log);
    if (never_holds(function.precondition.sizes)) continue;
    if (routine.variants.emplace_back(std::move(function)).precondition.always_holds()) break;
  }
  log.set_kernel("");
  if (routine.variants.empty() || !routine.variants.back().precondition.always_holds())
    refuse("the last variant of kernel {} has to serve every size", kernel.name);
  return routine;
}

Chooser following(const Settings& plan) {
  return [plan](const Knob& knob) {
    const auto setting = plan.find(knob.name);
    const bool is_set =
        setting != plan.end() && std::ranges::count(knob.choices, setting->second) > 0;
    return is_set ? setting->second : knob.usual;
  };
}

Graph rewrite_graph(Graph graph, const Target& target, PassLog& log) {
  graph = log.run("dead_code", remove_dead_code, graph);
  graph = log.run("check_before_updating", check_before_updating, graph);
  return optimize_region(std::move(graph), target, log);
}

Fused rewrite_and_fuse(Graph source, const Target& target, const Overrule& overrule, PassLog& log) {
  announce("simplifying");
  Graph graph = rewrite_graph(std::move(source), target, log);
  announce("fusing");
  const Overrule by_knob = [&](const TuningKey& call) {
    return target.choose({"merge." + call.structure, overrule(call) ? 1 : 0, {0, 1}}) != 0;
  };
  Program program = log.run("fusion", fuse, graph, target, log.notes("fusion_decisions"),
                            overrule ? by_knob : overrule);
  return {std::move(graph), std::move(program)};
}

Program with_shared_buffers(Fused fused, PassLog& log) {
  return log.run("share_buffers", share_buffers, std::move(fused.program),
                 checks_before_updating(fused.graph));
}

LinkedModule build_module(const Graph& graph, const Program& program, const Scheduler& scheduler,
                          const Target& target, CodeStore& code, PassLog& log) {
  const Module module = log.run("memory_plan", plan_memory, graph, program,
                                lower_all(program, scheduler, target, log));
  const CudaProgram device =
      target.is_gpu() ? log.time("cuda", build_cuda, module, target, code.cache(), log.listings())
                      : CudaProgram();
  const std::vector<Unit> units = units_of(module, device, target);
  std::vector<std::string> objects(units.size());
  parallel_for(units.size(), log.threads(), [&](size_t i) {
    announce(fmt::format("generating code, part {} of {}", i + 1, units.size()));
    objects[i] = log.time("llvm", units[i], code.cache(), log.listings());
  });
  return {log.time("link", link_shared_object, objects), module.weights, module.weights_bytes};
}

void Compilation::run_pipeline(Model model, const CompileOptions& options, Goal goal,
                               CodeStore& code) {
  Target target = resolve_target(options.target);
  target.precision = options.precision;
  target.allows_tf32 = options.allow_tf32;
  if (goal == Goal::Kernels) target.forms_chains = false;
  ScheduleFile edited(options.schedules);
  const std::optional<Records> records = Records::open_to_read(options.records);
  const RecordLookup lookup(records, target);
  PassLog log(goal == Goal::Explanation ? &listings : nullptr);
  // Composites became primitives, and broadcasts explicit, as the model was built.
  source = log.run("shapes", infer_shapes, Builder::of(model));
  model = {};
  const auto fused_by = [&](const Settings& plan, Graph from) {
    Target planned = target;
    planned.choose = following(plan);
    return rewrite_and_fuse(pinned(std::move(from), plan), planned, lookup.overrule(), log);
  };
  std::vector<Plan> plans = lookup.plans(source, target.precision);
  Settings everywhere;
  if (plans.size() == 1 && plans[0].applies == 1 && pins_in(plans[0].settings).empty() &&
      std::ranges::all_of(source.outputs, [](const Port& port) { return port.updates < 0; }))
    everywhere = std::exchange(plans, {})[0].settings;
  const bool needs_source = goal != Goal::Module || !plans.empty();
  Fused usual = fused_by(everywhere, needs_source ? source : std::exchange(source, {}));
  graph = usual.graph;
  if (goal == Goal::Kernels || goal == Goal::ExposeEveryTensor) {
    program = std::move(usual.program);
    if (goal == Goal::Kernels) return log.finish();
    expose_temporaries();
  } else {
    program = with_shared_buffers(std::move(usual), log);
    for (const auto& [settings, applies] : plans) {
      try {
        const Program special = with_shared_buffers(fused_by(settings, source), log);
        if (updates_in_place_like(special, program))
          program = log.run("plan", with_alternative, program, applies, special);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the record no longer fits.
      }
    }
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
  if (goal != Goal::Schedules) linked = build_module(graph, program, schedule, target, code, log);
  if (goal != Goal::Schedules && goal != Goal::Module) {
    announce("packing the weights");
    artifact.file_ = log.time("assemble", assemble_artifact, std::vector{linked});
  }
  log.finish();
}

}  // namespace braze
