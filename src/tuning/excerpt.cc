#include "tuning/excerpt.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "frontend/passes/rewrite.h"
#include "ir/graph/carriers.h"
#include "tunables/tuning_key.h"

namespace braze::tuning {
namespace {

struct Part {
  const Program& program;
  std::vector<const Launch*> launches;
};

/// Parts share a tensor that has the same number and holds the same node. Others are their own.
using TensorKey = std::tuple<const Part*, TensorId, NodeId>;

TensorKey key_of(const Part& part, TensorId id) {
  const NodeId node = part.program.tensors[id].node;
  return {node >= 0 ? nullptr : &part, id, node};
}

void number_ports(std::vector<Slot>& tensors) {
  int port = 0;
  for (const Slot::Kind kind : {Slot::Kind::Input, Slot::Kind::Output}) {
    for (Slot& slot : tensors) {
      if (slot.kind == kind) slot.port = port++;
    }
  }
}

/// What every part writes is an output.
std::vector<Program> excerpts_of(const std::vector<Part>& parts,
                                 const std::vector<Index>& symbols) {
  std::vector<Slot> tensors;
  for (const Shape& shape : carrier_shapes(symbols))
    tensors.push_back({Slot::Kind::Input, DType::U8, shape});
  std::map<TensorKey, TensorId> places;
  std::map<TensorId, size_t> writers;
  std::vector<Program> programs;
  for (const Part& part : parts) {
    Program& program = programs.emplace_back();
    std::map<int, int> kernels;
    for (const Launch* original : part.launches) {
      Launch& launch = program.launches.emplace_back(*original);
      const Kernel& kernel = part.program.kernels[launch.kernel];
      const auto [entry, is_new_kernel] = kernels.emplace(launch.kernel, kernels.size());
      if (is_new_kernel) program.kernels.push_back(kernel);
      launch.kernel = entry->second;
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        TensorId& id = launch.arguments[i];
        const Slot& slot = part.program.tensors[id];
        const auto [place, is_new] = places.emplace(key_of(part, id), tensors.size());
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
    tensors[id].kind = count == parts.size() ? Slot::Kind::Output : Slot::Kind::Temporary;
  number_ports(tensors);
  for (Program& program : programs) program.tensors = tensors;
  return programs;
}

/// Each launch by what it computes, and on which of the graph's nodes.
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

Part only_in(const Program& program, const Program& other) {
  const auto others = signatures(other);
  std::set<const Launch*> launches;
  for (const auto& [signature, launch] : signatures(program)) {
    if (!others.contains(signature)) launches.insert(launch);
  }
  return {program, {launches.begin(), launches.end()}};
}

}  // namespace

Program excerpt_of(const Program& program, const Launch& launch,
                   const std::vector<Index>& symbols) {
  return excerpts_of({{program, {&launch}}}, symbols)[0];
}

std::pair<Program, Program> differences(const Program& a, const Program& b,
                                        const std::vector<Index>& symbols) {
  const std::vector<Program> both = excerpts_of({only_in(a, b), only_in(b, a)}, symbols);
  return {both[0], both[1]};
}

Graph ports_of(const Program& excerpt) {
  Graph graph;
  for (const Slot& slot : excerpt.tensors) {
    if (slot.port < 0) continue;
    const NodeId node = append(graph, {.op = Op::Input, .dtype = slot.dtype, .shape = slot.shape});
    (slot.kind == Slot::Kind::Input ? graph.inputs : graph.outputs)
        .push_back({std::to_string(slot.port), node});
  }
  return graph;
}

}  // namespace braze::tuning
