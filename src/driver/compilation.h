#pragma once

#include "braze/compiler.h"
#include "codegen/codegen.h"
#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "lowering/schedule_file.h"
#include "target/target.h"

namespace braze {

/// An artifact, and the stages of it that `check` looks into.
struct Compilation {
  enum class Goal : uint8_t {
    Artifact,
    /// Every node that a kernel stores becomes an output too, after fusion has been decided.
    ExposeEveryTensor,
    /// Stops before lowering.
    Schedules,
    /// Stops before making the file, which is to hold other targets too.
    Module,
    /// The artifact, with its schedules, its listings and the reasons for its launches.
    Explanation,
  };

  /// For one target.
  Compilation(const Model& model, const CompileOptions& options, Goal goal);

  /// For each of `targets`, which have the most preferred last, and is described by that one.
  static Artifact bundle(const Model& model, CompileOptions options,
                         const std::vector<std::string>& targets);

  /// As the model states it, before any rewrite.
  Graph source;
  /// As the kernels compute it.
  Graph graph;
  Program program;
  /// Only if the goal has them.
  ScheduleFile schedules;
  std::map<std::string, std::string> listings;
  LinkedModule linked;
  Artifact artifact;

 private:
  void run_pipeline(const Model& model, const CompileOptions& options, Goal goal);
  void expose_temporaries();
};

/// As `find_target`, but "cuda" stands for this machine's card.
Target resolve_target(const std::string& name);

}  // namespace braze
