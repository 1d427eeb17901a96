// Gives every tensor an address, and adds the steps that get the memory.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "ir/graph/symbols.h"
#include "ir/interruption.h"
#include "lowering/arena.h"
#include "lowering/dependences.h"
#include "lowering/own_sizes.h"
#include "lowering/passes.h"

namespace braze {
namespace {

/// The distinct needs for scratch memory of some routines.
class ScratchNeeds {
 public:
  void add(const Routine& routine, const Substitution& values = {}) {
    for (const Function& variant : routine.variants)
      add(substitute(in_outer_sizes(routine, variant.scratch_bytes), values));
  }

  void add(const Index& bytes) {
    if (const auto fixed = bytes.constant()) {
      fixed_ = std::max(fixed_, *fixed);
    } else {
      symbolic_.emplace(Polynomial::digest(bytes), bytes);
    }
  }

  [[nodiscard]] host::ReserveScratch step() const {
    host::ReserveScratch step;
    if (fixed_ > 0) step.bytes.emplace_back(fixed_);
    for (const auto& [digest, bytes] : symbolic_) step.bytes.push_back(bytes);
    return step;
  }

 private:
  int64_t fixed_ = 0;
  std::map<Digest, Index> symbolic_;
};

/// What the symbols of a link's kernel are in `link`: their values, or their bounds.
Substitution band_sizes(const Kernel& kernel, const Launch& link, Index BandSize::* which) {
  Substitution values;
  for (size_t i = 0; i < link.sizes.size(); ++i)
    values.emplace(name_of(kernel.sizes[i]), link.sizes[i].*which);
  return values;
}

/// Stores each constant once for each layout that it is read in.
class WeightPlanner {
 public:
  explicit WeightPlanner(Module& module) : module_(module) {}

  int64_t offset_of(const Tensor& tensor, const std::optional<Packing>& packing) {
    // Each region has its own copy of a constant, which it may have folded for itself.
    constexpr size_t kSampledBytes = 256;
    const auto bytes = tensor.bytes();
    Digest key;
    key.add(static_cast<int64_t>(tensor.dtype())).add(tensor.size());
    key.add(bytes.first(std::min(bytes.size(), kSampledBytes)));
    key.add(bytes.last(std::min(bytes.size(), kSampledBytes)));
    int64_t elements = tensor.size();
    if (packing) {
      key.add(packing->start);
      elements = 1;
      for (size_t i = 0; i < packing->extents.size(); ++i) {
        key.add(packing->extents[i]).add(packing->strides[i]);
        elements *= packing->extents[i];
      }
    }
    std::vector<size_t>& alike = known_[key];
    for (const size_t number : alike) {
      const std::byte* other = module_.weights[number].source.bytes().data();
      if (other == bytes.data() || std::memcmp(other, bytes.data(), bytes.size()) == 0)
        return module_.weights[number].offset;
    }
    alike.push_back(module_.weights.size());
    module_.weights.push_back({module_.weights_bytes, tensor, packing});
    module_.weights_bytes += Polynomial::offset(whole_lines(elements * size_of(tensor.dtype())));
    return module_.weights.back().offset;
  }

 private:
  Module& module_;
  std::map<Digest, std::vector<size_t>> known_;
};

std::vector<PortType> types_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<PortType> types;
  types.reserve(ports.size());
  const bool are_inputs = &ports == &graph.inputs;
  for (const Port& port : ports) {
    const Node& node = graph[port.node];
    types.push_back({port.name, node.dtype, node.shape, are_inputs ? node.defines : Shape()});
  }
  return types;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const Graph& graph, const Program& program, std::vector<Routine> routines)
      : program_(program), timeline_(program) {
    module_.symbols = symbols_of(graph);
    module_.given_symbols = module_.symbols.size();
    given_ = names_of(module_.symbols);
    std::ranges::copy(computed_symbols(graph), std::back_inserter(module_.symbols));
    for (const Node& node : graph.nodes) {
      if (node.op == Op::Setting)
        module_.settings[static_cast<Setting>(node.number)] = node.defines[0];
    }
    module_.inputs = types_of(graph, graph.inputs);
    module_.outputs = types_of(graph, graph.outputs);
    module_.aliases = program.aliases;
    std::ranges::copy_if(graph.requirements, std::back_inserter(module_.requirements),
                         [&](const Requirement& r) { return mentions_only(r.slack, given_); });
    module_.routines = std::move(routines);
  }

  Module run() && {
    place_temporaries();
    for (const Chain& chain : program_.chains) module_.chains.push_back(place_chain(chain));
    for (const Launch& launch : program_.launches) {
      poll_interruption();
      place_launch(launch);
    }
    module_.steps = with_memory(program_.steps);
    module_.scratch = early_scratch_.step();
    return std::move(module_);
  }

 private:
  /// The lives of the tensors of `kind` that begin from the moment `first` up to `end`.
  [[nodiscard]] std::vector<Life> lives_of(Slot::Kind kind, size_t first, size_t end) const {
    std::vector<Life> lives;
    for (size_t moment = first; moment < end; ++moment) {
      const size_t before = lives.size();
      for (const TensorId id : timeline_.moments[moment].tensors) {
        const Slot& slot = program_.tensors[id];
        if (slot.kind == kind && timeline_.touches[id][0] == moment &&
            std::ranges::count(std::span(lives).subspan(before), id, &Life::tensor) == 0)
          lives.push_back({id, bytes_of(slot), moment, timeline_.last_need(id)});
      }
    }
    return lives;
  }

  /// Whether the tensor's place can be fixed before the run starts. In a branch that is not taken,
  /// a size may be absurd.
  [[nodiscard]] bool fits_the_arena(const Life& life) const {
    const auto is_swapped = [&](size_t moment) {
      return std::holds_alternative<host::Swap>(*timeline_.moments[moment].step);
    };
    return mentions_only(life.bytes, given_) && !timeline_.moments[life.first].is_in_branch &&
           std::ranges::none_of(timeline_.touches[life.tensor], is_swapped);
  }

  void place_temporaries() {
    // While one task of a chain runs its last link, another may still run its first.
    std::vector<size_t> ends(timeline_.moments.size());
    for (const Chain& chain : program_.chains) {
      for (size_t link = chain.first; link < chain.end; ++link)
        ends[timeline_.launches[link]] = timeline_.launches[chain.end - 1];
    }
    std::vector<Life> fixed, growing;
    for (Life& life : lives_of(Slot::Kind::Temporary, 0, timeline_.moments.size())) {
      life.last = std::max(life.last, ends[life.last]);
      (fits_the_arena(life) ? fixed : growing).push_back(std::move(life));
    }
    module_.arena_bytes = place_in_arena(fixed, Address::Space::Arena, addresses_);
    blocks_ = place_in_blocks(growing, timeline_);
    module_.block_count = blocks_.count;
    const int64_t ports = std::ssize(module_.inputs) + std::ssize(module_.outputs);
    for (const auto& [tensor, block] : blocks_.blocks)
      addresses_.emplace(tensor, Address{Address::Space::Table, ports + block});
  }

  PlacedChain place_chain(const Chain& chain) {
    ScratchNeeds links;
    Index cycles = 0;
    for (const Launch& link :
         std::span(program_.launches).subspan(chain.first, chain.end - chain.first)) {
      const Routine& routine = module_.routines[link.kernel];
      const Substitution greatest =
          band_sizes(program_.kernels[link.kernel], link, &BandSize::most);
      links.add(routine, greatest);
      cycles =
          cycles + substitute(in_outer_sizes(routine, routine.variants.back().cycles), greatest);
    }
    const std::vector<Life> bands = lives_of(Slot::Kind::Band, timeline_.launches[chain.first],
                                             timeline_.launches[chain.end - 1] + 1);
    return {chain, place_in_arena(bands, Address::Space::Scratch, addresses_), links.step(),
            cycles};
  }

  Address address_of(TensorId tensor, const std::optional<Packing>& packing = std::nullopt) {
    const auto [owner, offset] = place_of(program_.tensors, tensor);
    const Slot& slot = program_.tensors[owner];
    Address address =
        slot.port >= 0 ? Address{Address::Space::Table, slot.port}
        : slot.kind == Slot::Kind::Constant
            ? Address{Address::Space::Weights, weights_.offset_of(slot.constant, packing)}
            : addresses_.at(owner);
    address.offset = address.offset + offset - slot.origin * size_of(slot.dtype);
    return address;
  }

  void place_launch(const Launch& launch) {
    PlacedLaunch call{launch.kernel, {}, static_cast<int>(module_.sites.size())};
    for (const auto& [buffer, packing] : arguments_of(module_.routines[launch.kernel]))
      call.arguments.push_back(address_of(launch.arguments[buffer], packing));
    const Substitution band = band_sizes(program_.kernels[launch.kernel], launch, &BandSize::value);
    for (const Definition& size : module_.routines[launch.kernel].sizes)
      call.sizes.push_back(substitute(size.value, band));
    module_.sites.insert(module_.sites.end(), launch.sites.begin(), launch.sites.end());
    module_.launches.push_back(std::move(call));
  }

  /// Reserves the scratch memory of `stretch`: before the run if it can, and otherwise in `steps`.
  /// A chain reserves its own.
  void add_scratch(const host::Launches& stretch, host::Steps& steps) {
    const bool is_in_branch = timeline_.moments[timeline_.launches[stretch.first]].is_in_branch;
    ScratchNeeds all, late;
    std::set<int> counted;
    for (size_t position = stretch.first; position < stretch.end; ++position) {
      const int routine = module_.launches[position].routine;
      if (range_holding(module_.chains, position) == nullptr && counted.insert(routine).second)
        all.add(module_.routines[routine]);
    }
    for (const Index& bytes : all.step().bytes) {
      const bool is_early = bytes.constant() || (!is_in_branch && mentions_only(bytes, given_));
      (is_early ? early_scratch_ : late).add(bytes);
    }
    if (host::ReserveScratch step = late.step(); !step.bytes.empty()) steps.emplace_back(step);
  }

  /// Whether `step` does anything, now that every tensor has its place.
  [[nodiscard]] bool is_needed(const host::Step& step) const {
    if (const auto* stretch = std::get_if<host::Launches>(&step))
      return stretch->first < stretch->end;
    if (const auto* swap = std::get_if<host::Swap>(&step))
      return owner_of(program_, swap->state) != owner_of(program_, swap->next);
    const auto* reserve = std::get_if<host::Reserve>(&step);
    if (reserve == nullptr) return true;
    const TensorId owner = owner_of(program_, reserve->tensor);
    const Slot& slot = program_.tensors[owner];
    const auto is_given = [&](const Index& size) { return mentions_only(size, given_); };
    return slot.port >= 0 ? !std::ranges::all_of(slot.shape, is_given)
                          : blocks_.blocks.contains(owner);
  }

  host::Steps with_memory(const host::Steps& steps) {
    host::Steps result;
    for (const host::Step& step : steps) {
      if (!is_needed(step)) continue;
      if (const auto* stretch = std::get_if<host::Launches>(&step)) {
        std::ranges::copy(blocks_.reserves[&step], std::back_inserter(result));
        add_scratch(*stretch, result);
        order_launches(program_, *stretch, addresses_, module_);
      }
      if (const auto* fork = std::get_if<host::Fork>(&step)) {
        result.emplace_back(
            host::Fork{fork->condition, with_memory(fork->if_true), with_memory(fork->if_false)});
      } else if (const auto* repeat = std::get_if<host::Repeat>(&step)) {
        result.emplace_back(host::Repeat{repeat->condition, with_memory(repeat->body)});
      } else {
        result.push_back(step);
      }
    }
    for (host::Step& step : result) {
      for (const TensorId* id : tensors_of(step)) module_.places.emplace(*id, address_of(*id));
    }
    return result;
  }

  const Program& program_;
  Timeline timeline_;
  Module module_;
  WeightPlanner weights_{module_};
  /// The symbols that have their values when a run starts.
  SymbolNames given_;
  std::map<TensorId, Address> addresses_;
  BlockPlan blocks_;
  ScratchNeeds early_scratch_;
};

}  // namespace

Module plan_memory(const Graph& graph, const Program& program, std::vector<Routine> routines) {
  return MemoryPlanner(graph, program, std::move(routines)).run();
}

}  // namespace braze
