#include "tuning/measure/subprogram.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "frontend/passes/rewrite.h"
#include "tunables/tuning_key.h"

namespace braze::tuning {
namespace {

struct LaunchSubset {
  const Program& program;
  std::vector<const Launch*> launches;
};

/// Identifies a tensor across subsets. Two subsets share a tensor if it has the same id and holds
/// the same graph node. A tensor that holds no node is private to its subset.
using TensorKey = std::tuple<const LaunchSubset*, TensorId, NodeId>;

TensorKey key_of(const LaunchSubset& subset, TensorId id) {
  const NodeId node = subset.program.tensors[id].node;
  return {node >= 0 ? nullptr : &subset, id, node};
}

void number_ports(std::vector<Slot>& tensors) {
  int port = 0;
  for (const Slot::Kind kind : {Slot::Kind::Input, Slot::Kind::Output}) {
    for (Slot& slot : tensors) {
      if (slot.kind == kind) slot.port = port++;
    }
  }
}

/// One subprogram for each subset, all with the same tensors. A tensor that every subset writes is
/// an output, and one that only some write is a temporary.
std::vector<Program> subprograms_of(const std::vector<LaunchSubset>& subsets,
                                    const std::vector<Index>& symbols) {
  std::vector<Slot> tensors;
  if (!symbols.empty()) {
    tensors.push_back({.kind = Slot::Kind::Input,
                       .dtype = DType::I64,
                       .shape = {std::ssize(symbols)},
                       .defines = symbols});
  }
  std::map<TensorKey, TensorId> places;
  std::map<TensorId, size_t> writers;
  std::vector<Program> programs;
  for (const LaunchSubset& subset : subsets) {
    Program& program = programs.emplace_back();
    program.steps = {host::Launches{0, subset.launches.size()}};
    std::map<int, int> kernels;
    for (const Launch* original : subset.launches) {
      Launch& launch = program.launches.emplace_back(*original);
      const Kernel& kernel = subset.program.kernels[launch.kernel];
      const auto [entry, is_new_kernel] = kernels.emplace(launch.kernel, kernels.size());
      if (is_new_kernel) program.kernels.push_back(kernel);
      launch.kernel = entry->second;
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        TensorId& id = launch.arguments[i];
        const Slot& slot = subset.program.tensors[id];
        const auto [place, is_new] = places.emplace(key_of(subset, id), tensors.size());
        if (is_new) {
          tensors.push_back({slot.kind == Slot::Kind::Constant ? slot.kind : Slot::Kind::Input,
                             slot.dtype,
                             {product(slot.shape)}});
        }
        id = place->second;
        if (kernel.buffers[i].storage == Storage::Output) ++writers[id];
      }
    }
  }
  for (const auto& [id, count] : writers)
    tensors[id].kind = count == subsets.size() ? Slot::Kind::Output : Slot::Kind::Temporary;
  number_ports(tensors);
  for (Program& program : programs) program.tensors = tensors;
  return programs;
}

/// The launches, each keyed by its kernel's structure and the graph nodes of its arguments.
std::multimap<std::string, const Launch*> signatures(const Program& program) {
  std::vector<std::string> structures;
  structures.reserve(program.kernels.size());
  for (const Kernel& kernel : program.kernels)
    structures.push_back(tuning_key_of(kernel).structure);
  std::multimap<std::string, const Launch*> found;
  for (const Launch& launch : program.launches) {
    std::string signature = structures[launch.kernel];
    for (const TensorId id : launch.arguments)
      signature += fmt::format(" {}", program.tensors[id].node);
    found.emplace(signature, &launch);
  }
  return found;
}

LaunchSubset only_in(const Program& program, const Program& other) {
  const auto others = signatures(other);
  std::set<const Launch*> launches;
  for (const auto& [signature, launch] : signatures(program)) {
    if (!others.contains(signature)) launches.insert(launch);
  }
  return {program, {launches.begin(), launches.end()}};
}

}  // namespace

Program subprogram_of(const Program& program, size_t position, std::vector<Index> symbols) {
  const Launch& launch = program.launches[position];
  if (const Chain* chain = range_holding(program.chains, position)) {
    for (const Definition& definition : chain->definitions) symbols.push_back(definition.symbol);
  }
  Program alone = subprograms_of({{program, {&launch}}},
                                 joined(symbols, program.kernels[launch.kernel].sizes))[0];
  alone.kernels[0].sizes.clear();
  alone.launches[0].sizes.clear();
  return alone;
}

std::pair<Program, Program> differing_subprograms(const Program& a, const Program& b,
                                                  const std::vector<Index>& symbols) {
  const std::vector<Program> both = subprograms_of({only_in(a, b), only_in(b, a)}, symbols);
  return {both[0], both[1]};
}

Graph ports_of(const Program& subprogram) {
  Graph graph;
  for (const Slot& slot : subprogram.tensors) {
    if (slot.port < 0) continue;
    const NodeId node = append(
        graph,
        {.op = Op::Input, .dtype = slot.dtype, .shape = slot.shape, .defines = slot.defines});
    (slot.kind == Slot::Kind::Input ? graph.inputs : graph.outputs)
        .push_back({std::to_string(slot.port), node});
  }
  return graph;
}

}  // namespace braze::tuning
