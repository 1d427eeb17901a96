// Schedules are read, and then applied to their kernels as far as code generation.

#include "driver/pipeline.h"
#include "frontend/importers/formats.h"
#include "frontend/passes/passes.h"
#include "fusion/fusion.h"
#include "fuzz/readers.h"
#include "ir/diagnostics.h"
#include "lowering/legality.h"
#include "lowering/passes.h"
#include "lowering/schedule_file.h"

namespace braze::fuzz {
namespace {

struct TargetKernels {
  explicit TargetKernels(const std::string& name) : target(find_target(name)) {
    PassLog log;
    const Graph graph = infer_shapes(Builder::of(load_model(BRAZE_SCHEDULED_MODEL, {})));
    kernels = fuse(rewrite_graph(graph, target, log), target, nullptr).kernels;
  }

  Target target;
  std::vector<Kernel> kernels;
};

void lower(const Kernel& kernel, const Variant& variant, const Target& target) {
  const Nest nest = replay(kernel, variant.schedule);
  check_machine(nest, target);
  prove_legal(nest);
  PassLog log;
  const Function loops = log.run("loops", build_loops, nest);
  if (target.is_gpu()) {
    check_shared_memory(loops, target);
    const Function tiles = log.run("branch_on_whole_tiles", branch_on_whole_tiles, loops);
    log.run("narrow_indices", narrow_indices, tiles, /*may_assume=*/true);
  } else {
    const Function pieces = log.run("split_at_guards", split_at_guards, loops);
    log.run("place_locals", place_locals, log.run("vectorize", vectorize, pieces, target));
  }
}

void check_reads_back(const ScheduleFile& file) {
  const std::string text = file.text();
  std::string again;
  try {
    again = ScheduleFile(text).text();
  } catch (const Error& error) {
    internal_error("printed schedules are refused: {}\n{}", error.what(), text);
  }
  if (again != text) internal_error("printed schedules read back as others:\n{}\n{}", text, again);
}

}  // namespace

void read_schedules(std::string_view input) {
  ScheduleFile file(input);
  check_reads_back(file);
  static const TargetKernels cpu("x86-64-v3"), gpu("cuda:sm_90");
  const auto& [target, kernels] = input.find("run in") == std::string_view::npos ? cpu : gpu;
  file.fit(kernels, target);
  for (const Kernel& kernel : kernels) {
    if (const std::vector<Variant>* variants = file.find(kernel)) {
      for (const Variant& variant : *variants) lower(kernel, variant, target);
    }
  }
}

}  // namespace braze::fuzz
