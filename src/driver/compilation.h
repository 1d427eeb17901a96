#pragma once

#include "braze/compiler.h"
#include "codegen/codegen.h"
#include "driver/code_store.h"
#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "lowering/schedule_file.h"
#include "target/target.h"

namespace braze {

/// One run of the compiler: the artifact, and the intermediate forms for `check` and `explain`.
struct Compilation {
  enum class Goal : uint8_t {
    Artifact,
    /// Every node that a kernel stores becomes an output too, after fusion has been decided.
    ExposeEveryTensor,
    /// Stops after fusion, and forms no chains, so that every kernel computes whole tensors.
    Kernels,
    /// Stops before lowering.
    Schedules,
    /// Stops after linking, so that `bundle` can put several targets in one file.
    Module,
    /// Also keeps the schedules, the code listings, and fusion's reasons for separate launches.
    Explanation,
  };

  /// `options` must name a single target.
  Compilation(Model model, const CompileOptions& options, Goal goal, CodeStore* code = nullptr);

  /// One artifact with code for each of the options' targets. Its op count and kernel list are
  /// those of the most capable. If `model` is the last reference to its graph, the weights are not
  /// in memory twice.
  static Artifact bundle(Model model, CompileOptions options, CodeStore& code);

  /// The graph as the model states it, before any rewrite. Goal::Module may not keep it.
  Graph source;
  /// The graph after the rewrites, as the kernels compute it.
  Graph graph;
  Program program;
  /// Goal::Schedules fills `schedules`, and Goal::Explanation fills `listings` too.
  ScheduleFile schedules;
  std::map<std::string, std::string> listings;
  LinkedModule linked;
  Artifact artifact;

 private:
  void run_pipeline(Model model, const CompileOptions& options, Goal goal, CodeStore& code);
  void expose_temporaries();
};

/// As `find_target`, but "cuda" stands for this machine's card.
Target resolve_target(const std::string& name);
/// The names in a comma-separated list of targets, from the least capable to the most.
std::vector<std::string> targets_in(const std::string& list);

}  // namespace braze
