#pragma once

#include "braze/compiler.h"
#include "ir/graph.h"
#include "ir/kernel.h"

namespace braze {

/// An artifact, and the stages of it that `check` looks into.
struct Compilation {
  enum class Expose : uint8_t {
    Outputs,
    /// Every node that a kernel stores becomes an output too, after fusion has been decided.
    EveryTensor,
  };

  Compilation(const Model& model, const CompileOptions& options, Expose expose);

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

}  // namespace braze
