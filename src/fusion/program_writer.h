#pragma once

// Puts a graph's launches, host ops and regions together as one program.

#include <map>
#include <vector>

#include "fusion/dataflow.h"
#include "fusion/joining.h"

namespace braze {

/// For each If and While, the programs of its regions.
using RegionPrograms = std::map<NodeId, std::vector<Program>>;

class ProgramWriter {
 public:
  explicit ProgramWriter(const Dataflow& flow) : program_{flow.tensors, {}, {}, {}} {}

  std::vector<Slot>& tensors() { return program_.tensors; }

  /// Adds a launch of `kernel`, which it keeps only if it has no equal one.
  void add(Kernel kernel, Launch launch);
  /// Makes a chain of the last launches, one for each of its groups.
  void add_chain(Chain chain);
  void add_read(const Node& size_of, TensorId operand);
  /// Adds an If or a While. `results` has -1 for each result that nothing reads.
  void add_regions(const Node& node, const std::vector<Program>& regions,
                   const std::vector<TensorId>& operands, const std::vector<TensorId>& results);

  /// Adds the checks of `graph`'s requirements, and the allocation of its outputs, wherever they
  /// cannot come before the run.
  Program finish(const Graph& graph, bool is_region) &&;

 private:
  /// A region's steps, and the tensors that its outputs became.
  struct Inlined {
    host::Steps steps;
    std::vector<TensorId> outputs;
  };

  /// Adds the tensors and launches of `region`, which reads `operands`. An output goes into its
  /// entry of `results`, or is a temporary if that is -1.
  Inlined add_region(const Program& region, std::span<const TensorId> operands,
                     const std::vector<TensorId>& results, const Node& node);
  void add_branch(const Node& node, const std::vector<Program>& regions,
                  std::span<const TensorId> operands, const std::vector<TensorId>& results);
  void add_loop(const Node& node, const Program& body, std::span<const TensorId> operands,
                std::vector<TensorId> results);
  [[nodiscard]] host::Reserve room_for(TensorId tensor) const {
    return {tensor, bytes_of(program_.tensors[tensor])};
  }

  Program program_;
  DistinctKernels kernels_;
};

}  // namespace braze
