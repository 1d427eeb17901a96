#include "fusion/kernels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "fusion/in_place.h"
#include "fusion/pieces.h"
#include "fusion/scales.h"
#include "fusion/tile_form.h"
#include "ir/interruption.h"
#include "ir/kernel/back_to_back.h"

namespace braze {
namespace {

/// The outer axes and then the inner ones, each from long strides to short, so that loops in this
/// order walk memory in order. Large tensors count the most.
Axes ordered_axes(const Draft& draft) {
  struct Mean {
    double sum = 0;
    double weight = 0;
  };
  std::map<std::string, Mean> log_stride;
  Axes axes;
  for (const Stage& stage : draft) {
    axes = joined(std::move(axes), stage.all_axes());
    for (const Access& access : accesses_of(stage, std::not_fn(is_local))) {
      const double weight = estimate_bytes(access, stage.all_axes()) * (access.is_store ? 1.5 : 1);
      for (const Index& axis : stage.all_axes()) {
        const double stride = std::abs(estimate(coefficient_of(access.offset, axis).value_or(0)));
        if (stride == 0) continue;
        log_stride[name_of(axis)].sum += std::log2(stride) * weight;
        log_stride[name_of(axis)].weight += weight;
      }
    }
  }
  const Axes outer = common_axes(draft);
  Axes sorted = substitute_axes(axes, {});
  std::ranges::sort(sorted, {}, [&](const Index& axis) {
    const auto [sum, weight] = log_stride[name_of(axis)];
    return std::tuple(!contains(outer, axis), weight > 0 ? -sum / weight : -INFINITY,
                      std::ranges::find(axes, axis));
  });
  return sorted;
}

/// Names and numbers everything in a draft by its order of appearance.
class Canonicalizer {
 public:
  /// `chain` is the one that the draft is a link of, or null.
  Canonicalizer(const Graph& graph, const std::vector<Slot>& tensors, const ChainOfGroups* chain)
      : graph_(graph), tensors_(tensors), chain_(chain) {}

  /// `overwritten` gives the input that each of some outputs may replace.
  Kernel run(Draft draft, const std::map<TensorId, TensorId>& overwritten, Launch& launch) && {
    name_axes(draft);
    if (chain_ != nullptr) name_sizes(draft, launch);
    for (Stage& stage : draft) {
      if (stage.is_contraction()) separate_constants(stage);
      for (const Expr& read : loads_of(stage.value)) {
        if (!is_local(read->number))
          add_parameter(static_cast<TensorId>(read->number), Storage::Input, launch);
      }
    }
    for (const Stage& stage : draft) {
      if (!is_local(stage.buffer))
        add_parameter(stage.buffer, stage.is_scatter() ? Storage::Updated : Storage::Output,
                      launch);
    }
    for (const auto& [output, input] : overwritten) {
      if (numbers_.contains(input))
        kernel_.buffers[numbers_.at(output)].overwrites = numbers_.at(input);
    }
    Rewriter renumber([&](const Expr& e) { return renumbered(e, launch); });
    for (Stage& stage : draft) {
      stage.value = renumber(stage.value);
      if (is_local(stage.buffer)) {
        add_buffer(stage.buffer, {"l", stage.value->dtype, Storage::Local, extents_of(stage.axes)});
        stage.subscripts = local_axes_[stage.buffer] = stage.axes;
      }
      stage.buffer = numbers_.at(stage.buffer);
    }
    kernel_.outer = common_axes(draft);
    kernel_.stages = std::move(draft);
    return std::move(kernel_);
  }

 private:
  static void name_axes(Draft& draft) {
    Substitution names;
    Axes order;
    for (const Index& axis : ordered_axes(draft)) {
      order.push_back(
          variable(fmt::format("$i{}", order.size()), substitute(extent_of(axis), names)));
      names.emplace(name_of(axis), order.back());
    }
    const auto rank = [&](const Index& axis) {
      return std::ranges::find(order, axis) - order.begin();
    };
    for (Stage& stage : draft) {
      stage = substitute(stage, names);
      std::ranges::sort(stage.axes, {}, rank);
      std::ranges::sort(stage.reduced, {}, rank);
    }
  }

  /// Makes the chain's symbols that `draft` mentions the kernel's own.
  void name_sizes(Draft& draft, Launch& launch) {
    Substitution names;
    const auto name = [&](const AtomRef& atom) {
      const auto size = chain_->sizes.find(atom->name);
      if (size == chain_->sizes.end() || names.contains(atom->name)) return;
      kernel_.sizes.push_back(symbol(fmt::format("$size{}", names.size()), atom->interval));
      names.emplace(atom->name, kernel_.sizes.back());
      launch.sizes.push_back(size->second);
    };
    for (const Stage& stage : draft) {
      for (const Index& e : joined(extents_of(stage.all_axes()), indices_of(stage)))
        for_each_atom(e, name);
    }
    for (Stage& stage : draft) stage = substitute(stage, names);
  }

  /// Products may read parts of one constant, as the gates of a recurrent cell do. Each gets it as
  /// a parameter of its own, which can then be packed for that product.
  void separate_constants(Stage& product) {
    product.value = Rewriter([&](const Expr& e) {
      const auto id = static_cast<TensorId>(e->number);
      if (e->kind != ExprKind::Load || is_local(id) || !numbers_.contains(id) ||
          tensors_[id].kind != Slot::Kind::Constant)
        return e;
      ExprNode node = *e;
      node.number = std::ssize(tensors_) + std::ssize(aliased_);
      aliased_.push_back(id);
      return Expr(std::move(node));
    })(product.value);
  }

  /// An `id` past the last tensor's is another name for one of `aliased_`.
  void add_parameter(TensorId id, Storage use, Launch& launch) {
    if (numbers_.contains(id)) return;
    const TensorId tensor = id < std::ssize(tensors_) ? id : aliased_[id - tensors_.size()];
    const Slot& slot = tensors_[tensor];
    if (use != Storage::Input) {
      add_buffer(id, {use == Storage::Output ? "out" : "into", slot.dtype, use});
    } else if (slot.kind == Slot::Kind::Constant) {
      add_buffer(id, {"w", slot.dtype, Storage::Constant});
    } else {
      add_buffer(id, {"in", slot.dtype, Storage::Input});
    }
    launch.arguments.push_back(tensor);
  }

  /// `buffer.name` is a prefix, which gets a number.
  void add_buffer(BufferId old, Buffer buffer) {
    buffer.name +=
        std::to_string(std::ranges::count(kernel_.buffers, buffer.storage, &Buffer::storage));
    numbers_.emplace(old, kernel_.buffers.size());
    kernel_.buffers.push_back(std::move(buffer));
  }

  Expr renumbered(const Expr& e, Launch& launch) {
    ExprNode node = *e;
    const auto old = static_cast<int>(e->number);
    if (e->kind == ExprKind::Load) {
      node.number = numbers_.at(old);
      if (is_local(old)) node.indices = local_axes_.at(old);
    } else if (e->kind == ExprKind::SafeIndex || e->kind == ExprKind::SafeDivisor) {
      const auto [site, is_new] = sites_.emplace(old, sites_.size());
      const Node& source = graph_[old];
      if (is_new)
        launch.sites.emplace_back(source.origin.empty() ? info(source.op).name : source.origin);
      node.number = site->second;
    } else {
      return e;
    }
    return Expr(std::move(node));
  }

  const Graph& graph_;
  const std::vector<Slot>& tensors_;
  const ChainOfGroups* chain_;
  Kernel kernel_;
  std::map<BufferId, BufferId> numbers_;
  std::vector<TensorId> aliased_;
  std::map<BufferId, Axes> local_axes_;
  std::map<NodeId, int> sites_;
};

std::vector<std::string> origins_of(const Graph& graph, const Dataflow& flow, const Group& group) {
  std::set<NodeId> nodes;
  for (const GroupedStage& member : group) {
    nodes.insert(flow.nodes[member.stage].begin(), flow.nodes[member.stage].end());
  }
  std::vector<std::string> origins;
  std::unordered_set<std::string_view> seen;
  for (const NodeId id : nodes) {
    const std::string& origin = graph[id].origin;
    if (!origin.empty() && seen.insert(origin).second) origins.push_back(origin);
  }
  return origins;
}

}  // namespace

Program build_kernels(const Graph& graph, bool is_region, const Dataflow& flow,
                      const Grouping& grouping, const RegionPrograms& regions,
                      const Target& target) {
  const std::vector<Group>& groups = grouping.groups;
  // The last group that reads each tensor.
  std::vector<const Group*> last_reader(flow.tensors.size());
  for (const Group& group : groups) {
    for (const GroupedStage& member : group) {
      for (const Access& read : member.reads) last_reader[read.buffer] = &group;
    }
  }

  ProgramWriter program(flow);
  for (const Group& group : groups) {
    poll_interruption();
    if (const TensorId result = group[0].store.buffer;
        flow.awaited.contains(result) && is_host(graph[flow.tensors[result].node].op)) {
      const NodeId id = flow.tensors[result].node;
      const std::vector<TensorId>& operands = flow.awaited.at(result);
      if (graph[id].op == Op::SizeOf) program.add_read(graph[id], operands[0]);
      if (!graph[id].regions.empty())
        program.add_regions(graph[id], regions.at(id), operands, flow.results.at(result));
      continue;
    }
    const auto is_stored = [&](TensorId tensor) {
      return flow.tensors[tensor].kind == Slot::Kind::Output || last_reader[tensor] != &group;
    };
    Draft whole = draft_of(flow, group, is_stored);
    // This cannot fail: gathering checked the form, and later merges added only readers of the
    // results.
    if (is_back_to_back(group)) whole = in_tile_form(whole, target).value();
    const auto number = static_cast<size_t>(&group - groups.data());
    const ChainOfGroups* chain = range_holding(grouping.chains, number);
    for (Draft& draft : chain != nullptr
                            ? std::vector<Draft>{std::move(whole)}
                            : split_long_reductions(std::move(whole), target, program.tensors())) {
      if (const auto form = find_back_to_back(draft); !target.is_gpu())
        load_scales(draft, form ? form->tile_stages() : 0, program.tensors());
      Launch launch{0, {}, {}, origins_of(graph, flow, group)};
      std::map<TensorId, TensorId> overwritten;
      if (chain == nullptr) overwritten = overwrite_inputs(draft, program.tensors(), target);
      Kernel kernel =
          Canonicalizer(graph, program.tensors(), chain).run(std::move(draft), overwritten, launch);
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        const auto reason = grouping.reasons.find({group.back().stage, launch.arguments[i]});
        if (reason != grouping.reasons.end()) launch.reasons[i] = reason->second;
      }
      program.add(std::move(kernel), std::move(launch));
    }
    if (chain != nullptr && number + 1 == chain->end) program.add_chain(*chain);
  }
  return std::move(program).finish(graph, is_region);
}

}  // namespace braze
