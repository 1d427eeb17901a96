#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "ir/interruption.h"
#include "ir/kernel/estimate.h"
#include "lowering/passes.h"

namespace braze {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kMostStackBytes = 4096;
/// How many of the bins that were freed last are tried for a tensor.
constexpr int kMostCandidates = 64;

Index whole_lines(const Index& bytes) { return ceil_div(bytes, kCacheLine) * kCacheLine; }

Index bytes_of(const Slot& slot) { return product(slot.shape) * size_of(slot.dtype); }

/// Gives the large locals of `block` scratch offsets from `used` on. Sibling loops are never active
/// together, so their locals share memory. Returns the end of the memory used.
Index place_block(Block& block, const std::vector<Buffer>& buffers, Index used) {
  Index end = used;
  for (Stmt& stmt : block) {
    if (auto* loop = std::get_if<Loop>(&stmt)) {
      end = max(end, place_block(loop->body, buffers, used));
    } else if (auto* allocate = std::get_if<Allocate>(&stmt)) {
      const Index bytes = allocate->size * size_of(buffers[allocate->buffer].dtype);
      if (bytes.constant() && prove_at_most(bytes, kMostStackBytes)) continue;
      allocate->scratch_offset = used;
      used = used + whole_lines(bytes);
      end = max(end, used);
    }
  }
  return end;
}

/// The arena is a row of bins, each as large as the largest tensor that it ever holds.
class Arena {
 public:
  int take(const Index& bytes) {
    // Prefer a bin that surely fits, then the nearest in size, then the last freed, which is
    // likeliest to be in the cache.
    const auto misfit = [&](int bin) {
      return std::pair(!prove_at_most(bytes, sizes_[bin]),
                       std::abs(estimate(sizes_[bin]) - estimate(bytes)));
    };
    auto recent = free_ | std::views::reverse | std::views::take(kMostCandidates);
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size() - 1);
    }
    const int bin = std::ranges::min(recent, {}, misfit);
    free_.erase(std::ranges::find(free_.rbegin(), free_.rend(), bin).base() - 1);
    sizes_[bin] = max(sizes_[bin], bytes);
    return bin;
  }

  void release(int bin) { free_.push_back(bin); }

  /// The address of each bin, and then the end of the arena. Bins of equal size are neighbours, so
  /// that the host computes only one start and one size for all of them.
  [[nodiscard]] std::vector<Address> addresses() const {
    std::vector<std::vector<size_t>> runs;
    std::map<Digest, size_t> run_of_size;
    for (size_t bin = 0; bin < sizes_.size(); ++bin) {
      const auto [run, is_new] = run_of_size.emplace(Polynomial::digest(sizes_[bin]), runs.size());
      if (is_new) runs.emplace_back();
      runs[run->second].push_back(bin);
    }
    std::vector<Address> result(sizes_.size());
    Index start = 0;
    for (const std::vector<size_t>& run : runs) {
      const Index bytes = whole_lines(max(sizes_[run[0]], 1));
      for (int64_t i = 0; i < std::ssize(run); ++i)
        result[run[i]] = {Address::Space::Arena, start, i * bytes};
      start = start + std::ssize(run) * bytes;
    }
    result.push_back({Address::Space::Arena, start});
    return result;
  }

 private:
  std::vector<Index> sizes_;
  std::vector<int> free_;
};

/// The temporaries that `launch` touches.
std::vector<TensorId> temporaries_of(const Program& program, const Launch& launch) {
  std::vector<TensorId> found;
  for (TensorId id : launch.arguments) {
    if (program.tensors[id].kind == Slot::Kind::Row) id = program.tensors[id].whole;
    if (program.tensors[id].kind == Slot::Kind::Temporary) found.push_back(id);
  }
  return found;
}

/// For each launch, the temporaries that nothing needs after it.
std::vector<std::vector<TensorId>> find_deaths(const Program& program) {
  std::map<TensorId, std::pair<size_t, size_t>> lives;
  for (size_t i = 0; i < program.launches.size(); ++i) {
    for (const TensorId id : temporaries_of(program, program.launches[i]))
      lives.try_emplace(id, i, i).first->second.second = i;
  }
  std::vector<std::vector<TensorId>> deaths(program.launches.size());
  for (auto& [id, life] : lives) {
    auto& [birth, death] = life;
    // A temporary from before a loop is read again by every step, so it lives to the loop's end.
    for (const Repetition& loop : program.repetitions) {
      if (birth < loop.first && death >= loop.first) death = std::max(death, loop.end - 1);
    }
    deaths[death].push_back(id);
  }
  return deaths;
}

std::map<TensorId, Address> plan_arena(const Program& program, Index& total) {
  const std::vector<std::vector<TensorId>> deaths = find_deaths(program);
  Arena arena;
  std::map<TensorId, int> bins;
  for (size_t i = 0; i < program.launches.size(); ++i) {
    for (const TensorId id : temporaries_of(program, program.launches[i])) {
      if (!bins.contains(id)) bins[id] = arena.take(bytes_of(program.tensors[id]));
    }
    for (const TensorId id : deaths[i]) arena.release(bins[id]);
  }
  const std::vector<Address> starts = arena.addresses();
  total = starts.back().place;
  std::map<TensorId, Address> addresses;
  for (const auto& [id, bin] : bins) addresses.emplace(id, starts[bin]);
  return addresses;
}

/// Stores each constant once for each layout that it is read in.
class WeightPlanner {
 public:
  explicit WeightPlanner(Module& module) : module_(module) {}

  int64_t offset_of(TensorId id, const Tensor& tensor, const std::optional<Packing>& packing) {
    std::vector<int64_t> key = {id};
    int64_t elements = tensor.size();
    if (packing) {
      key.push_back(packing->start);
      elements = 1;
      for (size_t i = 0; i < packing->extents.size(); ++i) {
        key.insert(key.end(), {packing->extents[i], packing->strides[i]});
        elements *= packing->extents[i];
      }
    }
    const auto [entry, is_new] = offsets_.emplace(std::move(key), module_.weights_bytes);
    if (is_new) {
      module_.weights.push_back({entry->second, tensor, packing});
      module_.weights_bytes += Polynomial::offset(whole_lines(elements * size_of(tensor.dtype())));
    }
    return entry->second;
  }

 private:
  Module& module_;
  std::map<std::vector<int64_t>, int64_t> offsets_;
};

std::vector<PortType> types_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<PortType> types;
  types.reserve(ports.size());
  for (const auto& [name, node] : ports)
    types.push_back({name, graph[node].dtype, graph[node].shape});
  return types;
}

}  // namespace

Function place_locals(Function function) {
  function.scratch_bytes = place_block(function.body, function.buffers, 0);
  return function;
}

Module plan_memory(const Graph& graph, const Program& program, std::vector<Routine> routines) {
  Module module;
  module.symbols = symbols_of(graph);
  module.inputs = types_of(graph, graph.inputs);
  module.outputs = types_of(graph, graph.outputs);
  module.requirements = graph.requirements;
  module.routines = std::move(routines);
  module.repetitions = program.repetitions;

  const std::map<TensorId, Address> temporaries = plan_arena(program, module.arena_bytes);
  WeightPlanner weights(module);
  for (const Launch& launch : program.launches) {
    poll_interruption();
    PlacedLaunch call{launch.kernel, {}, static_cast<int>(module.sites.size())};
    const std::vector<Packing>& packings = module.routines[launch.kernel].variants.back().packings;
    for (const TensorId argument : launch.arguments) {
      const Slot& part = program.tensors[argument];
      const TensorId id = part.kind == Slot::Kind::Row ? part.whole : argument;
      const Slot& slot = program.tensors[id];
      if (slot.kind == Slot::Kind::Temporary) {
        call.arguments.push_back(temporaries.at(id));
      } else if (slot.kind == Slot::Kind::Constant) {
        const auto found =
            std::ranges::find(packings, std::ssize(call.arguments), &Packing::buffer);
        const auto packing = found == packings.end() ? std::nullopt : std::optional(*found);
        call.arguments.push_back(
            {Address::Space::Weights, weights.offset_of(id, slot.constant, packing)});
      } else {
        call.arguments.push_back({Address::Space::Port, slot.port});
      }
      Index& offset = call.arguments.back().offset;
      if (part.row != 0) offset = offset + part.row * bytes_of(part);
    }
    module.sites.insert(module.sites.end(), launch.sites.begin(), launch.sites.end());
    module.launches.push_back(std::move(call));
  }
  return module;
}

}  // namespace braze
