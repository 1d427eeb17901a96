#pragma once

#include "braze/compiler.h"
#include "ir/graph.h"
#include "ir/kernel.h"
#include "ir/target.h"

namespace braze {

/// An artifact, and the stages of it that `check` looks into.
struct Compilation {
  enum class Expose : uint8_t {
    Outputs,
    /// Every node that a kernel stores becomes an output too, after fusion has been decided.
    EveryTensor,
  };

  /// For one target.
  Compilation(const Model& model, const CompileOptions& options, Expose expose);

  /// For each of `targets`, which have the most preferred last, and is described by that one.
  static Artifact bundle(const Model& model, CompileOptions options,
                         const std::vector<std::string>& targets);

  /// As the model states it, before any rewrite.
  Graph source;
  /// As the kernels compute it.
  Graph graph;
  Program program;
  Artifact artifact;

 private:
  void run_pipeline(const Model& model, const CompileOptions& options, Expose expose);
  void expose_temporaries();
};

/// As `find_target`, but "cuda" stands for this machine's card.
Target resolve_target(const std::string& name);

}  // namespace braze
