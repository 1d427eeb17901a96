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
/// A bin is far larger than a tensor from this ratio on, unless it is small anyway.
constexpr double kFarLarger = 8;
constexpr double kLargeBytes = 1 << 20;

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
  /// `largest_later` estimates the bytes of the largest tensor that is still to be placed.
  int take(const Index& bytes, double largest_later) {
    // A small tensor in a large bin might still be there when the next large one comes.
    const double far_larger = std::max(kFarLarger * estimate(bytes), kLargeBytes);
    const auto is_reserved = [&](int bin) {
      return largest_later > far_larger && estimate(sizes_[bin]) > far_larger;
    };
    // Prefer a bin that surely fits, then the nearest in size, then the last freed, which is
    // likeliest to be in the cache.
    const auto misfit = [&](int bin) {
      return std::tuple(is_reserved(bin), !prove_at_most(bytes, sizes_[bin]),
                        std::abs(estimate(sizes_[bin]) - estimate(bytes)));
    };
    auto recent = free_ | std::views::reverse | std::views::take(kMostCandidates);
    const int bin = free_.empty() ? -1 : std::ranges::min(recent, {}, misfit);
    if (bin < 0 || is_reserved(bin)) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size() - 1);
    }
    free_.erase(std::ranges::find(free_.rbegin(), free_.rend(), bin).base() - 1);
    sizes_[bin] = max(sizes_[bin], bytes);
    return bin;
  }

  void release(int bin) { free_.push_back(bin); }

  /// The address of each bin, from `start` on in `space`, and then the end of the last. Bins of
  /// equal size are neighbours, so that the host computes only one start and one size for them all.
  [[nodiscard]] std::vector<Address> addresses(Address::Space space, Index start) const {
    std::vector<std::vector<size_t>> runs;
    std::map<Digest, size_t> run_of_size;
    for (size_t bin = 0; bin < sizes_.size(); ++bin) {
      const auto [run, is_new] = run_of_size.emplace(Polynomial::digest(sizes_[bin]), runs.size());
      if (is_new) runs.emplace_back();
      runs[run->second].push_back(bin);
    }
    std::vector<Address> result(sizes_.size());
    for (const std::vector<size_t>& run : runs) {
      const Index bytes = whole_lines(max(sizes_[run[0]], 1));
      for (int64_t i = 0; i < std::ssize(run); ++i) result[run[i]] = {space, start, i * bytes};
      start = start + std::ssize(run) * bytes;
    }
    result.push_back({space, start});
    return result;
  }

 private:
  std::vector<Index> sizes_;
  std::vector<int> free_;
};

/// Shares memory among the tensors of one kind that some launches touch.
class ArenaPlanner {
 public:
  ArenaPlanner(const Program& program, Slot::Kind kind, size_t first, size_t end)
      : program_(program), kind_(kind), first_(first), end_(end) {}

  /// Adds the tensors to `addresses`, from `start` on in `space`. Returns where they end.
  Index place(Address::Space space, const Index& start,
              std::map<TensorId, Address>& addresses) const {
    const std::vector<std::vector<TensorId>> deaths = find_deaths();
    std::vector<double> largest_after(end_ - first_ + 1);
    for (size_t i = end_; i-- > first_ + 1;) {
      double largest = largest_after[i - first_];
      for (const TensorId id : tensors_of(i))
        largest = std::max(largest, estimate(bytes_of(program_.tensors[id])));
      largest_after[i - first_ - 1] = largest;
    }
    Arena arena;
    std::map<TensorId, int> bins;
    for (size_t i = first_; i < end_; ++i) {
      for (const TensorId id : tensors_of(i)) {
        if (!bins.contains(id))
          bins[id] = arena.take(bytes_of(program_.tensors[id]), largest_after[i - first_]);
      }
      for (const TensorId id : deaths[i - first_]) arena.release(bins[id]);
    }
    const std::vector<Address> starts = arena.addresses(space, start);
    for (const auto& [id, bin] : bins) addresses.emplace(id, starts[bin]);
    return starts.back().place;
  }

 private:
  [[nodiscard]] std::vector<TensorId> tensors_of(size_t launch) const {
    std::vector<TensorId> found;
    for (TensorId id : program_.launches[launch].arguments) {
      if (program_.tensors[id].kind == Slot::Kind::Row) id = program_.tensors[id].whole;
      if (program_.tensors[id].kind == kind_) found.push_back(id);
    }
    return found;
  }

  /// For each launch, the tensors that nothing needs after it.
  [[nodiscard]] std::vector<std::vector<TensorId>> find_deaths() const {
    std::map<TensorId, std::pair<size_t, size_t>> lives;
    for (size_t i = first_; i < end_; ++i) {
      for (const TensorId id : tensors_of(i)) lives.try_emplace(id, i, i).first->second.second = i;
    }
    std::vector<std::vector<TensorId>> deaths(end_ - first_);
    for (auto& [id, life] : lives) {
      auto& [birth, death] = life;
      // A temporary from before a loop is read again by every step, so it lives to the loop's end.
      const Repetition* loop = range_holding(program_.repetitions, death);
      if (loop != nullptr && birth < loop->first) death = loop->end - 1;
      // While one task of a chain runs its last link, another may still run its first.
      const Chain* chain = range_holding(program_.chains, death);
      if (chain != nullptr && kind_ != Slot::Kind::Band) death = chain->end - 1;
      deaths[death - first_].push_back(id);
    }
    return deaths;
  }

  const Program& program_;
  Slot::Kind kind_;
  size_t first_;
  size_t end_;
};

Index scratch_bytes_of(const Routine& routine) {
  Index bytes = 0;
  for (const Function& variant : routine.variants) bytes = max(bytes, variant.scratch_bytes);
  return bytes;
}

PlacedChain place_chain(const Program& program, const Chain& chain,
                        const std::vector<Routine>& routines,
                        std::map<TensorId, Address>& addresses) {
  PlacedChain placed{chain, 0, 0};
  for (const Launch& link :
       std::span(program.launches).subspan(chain.first, chain.end - chain.first)) {
    const Routine& routine = routines[link.kernel];
    Substitution greatest;
    for (size_t i = 0; i < link.sizes.size(); ++i)
      greatest.emplace(name_of(routine.sizes[i]), link.sizes[i].most);
    placed.scratch_bytes =
        max(placed.scratch_bytes, substitute(scratch_bytes_of(routine), greatest));
    placed.cycles = placed.cycles + substitute(routine.variants.back().cycles, greatest);
  }
  placed.scratch_bytes = ArenaPlanner(program, Slot::Kind::Band, chain.first, chain.end)
                             .place(Address::Space::Scratch, placed.scratch_bytes, addresses);
  return placed;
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

  std::map<TensorId, Address> temporaries;
  module.arena_bytes = ArenaPlanner(program, Slot::Kind::Temporary, 0, program.launches.size())
                           .place(Address::Space::Arena, 0, temporaries);
  for (const Chain& chain : program.chains)
    module.chains.push_back(place_chain(program, chain, module.routines, temporaries));
  for (const Routine& routine : module.routines) {
    if (routine.sizes.empty())
      module.scratch_bytes = max(module.scratch_bytes, scratch_bytes_of(routine));
  }
  WeightPlanner weights(module);
  for (const Launch& launch : program.launches) {
    poll_interruption();
    PlacedLaunch call{launch.kernel, {}, static_cast<int>(module.sites.size())};
    const std::vector<Packing>& packings = module.routines[launch.kernel].variants.back().packings;
    for (const TensorId argument : launch.arguments) {
      const Slot& part = program.tensors[argument];
      const TensorId id = part.kind == Slot::Kind::Row ? part.whole : argument;
      const Slot& slot = program.tensors[id];
      if (slot.kind == Slot::Kind::Temporary || slot.kind == Slot::Kind::Band) {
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
      offset = offset - part.origin * size_of(part.dtype);
    }
    for (const BandSize& size : launch.sizes) call.sizes.push_back(size.value);
    module.sites.insert(module.sites.end(), launch.sites.begin(), launch.sites.end());
    module.launches.push_back(std::move(call));
  }
  return module;
}

}  // namespace braze
