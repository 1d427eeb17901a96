#include "fusion/group.h"

#include <algorithm>

#include "fusion/axes.h"
#include "ir/kernel/matmul.h"
#include "target/kernel_cost.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

/// These bound the code of one kernel.
constexpr size_t kMostMembers = 64;
constexpr int kMostInstructions = 1200;
constexpr int kMostProducts = 4;

void rename(Access& access, const Substitution& values) {
  access.offset = substitute(access.offset, values);
  access.gathered_by = substitute_axes(access.gathered_by, values);
}

bool any_axis(const Group& group, const auto& is_it) {
  return std::ranges::any_of(group, [&](const GroupedStage& member) {
    return std::ranges::any_of(member.axes, is_it) || std::ranges::any_of(member.reduced, is_it);
  });
}

bool has_axis(const Group& group, const Index& axis) {
  return any_axis(group, [&](const Index& other) { return other == axis; });
}

void rename(Group& group, const Substitution& values) {
  if (!any_axis(group, [&](const Index& axis) { return values.contains(name_of(axis)); })) return;
  for (GroupedStage& member : group) {
    member.axes = substitute_axes(member.axes, values);
    member.reduced = substitute_axes(member.reduced, values);
    for (Access& read : member.reads) rename(read, values);
    rename(member.store, values);
    for (auto& [name, value] : member.renaming) value = substitute(value, values);
  }
}

/// Whether two products read the same elements of the same left operand, judged by their first
/// loads. If a left operand is a literal, the right operand's load is compared instead. That is
/// harmless: the products still share an operand and their reduced axes.
bool share_left_operand(const GroupedStage& x, const GroupedStage& y) {
  return !x.reads.empty() && !y.reads.empty() && x.reads[0].buffer == y.reads[0].buffer &&
         x.reads[0].offset == y.reads[0].offset && same_axes(x.reduced, y.reduced);
}

/// Renames and factors the axes of two groups until they match, a pair of accesses at a time.
class AxisMatcher {
 public:
  AxisMatcher(Group a, Group b) : a_(std::move(a)), b_(std::move(b)) {}

  /// Without `siblings`, reading the same tensor is no reason to match axes.
  Group align(bool siblings) && {
    // Match producers with their readers first, since a merge is refused unless those match.
    for (const bool stores : {true, false}) {
      if (!stores && !siblings) break;
      for (const GroupedStage& x : a_) {
        for (const GroupedStage& y : b_) align_members(x, y, stores);
      }
    }
    std::ranges::move(b_, std::back_inserter(a_));
    if (!std::ranges::is_sorted(a_, {}, &GroupedStage::stage))
      std::ranges::sort(a_, {}, &GroupedStage::stage);
    return std::move(a_);
  }

 private:
  void align_members(const GroupedStage& x, const GroupedStage& y, bool stores) {
    if (stores) {
      for (const Access& read : y.reads) align_accesses(x, x.store, y, read);
      for (const Access& read : x.reads) align_accesses(x, read, y, y.store);
      return;
    }
    for (const Access& first : x.reads) {
      for (const Access& second : y.reads) align_accesses(x, first, y, second);
    }
    // Products that share a left operand now differ only in their columns. Match those by their
    // stores.
    if (x.is_contraction && y.is_contraction && share_left_operand(x, y))
      align_strides(x, x.store, y, y.store);
  }

  /// The arguments must be references into `a_` and `b_`, so that each renaming updates them.
  void align_accesses(const GroupedStage& x, const Access& first, const GroupedStage& y,
                      const Access& second) {
    if (first.buffer == second.buffer) align_strides(x, first, y, second);
  }

  void align_strides(const GroupedStage& x, const Access& first, const GroupedStage& y,
                     const Access& second) {
    while (const auto change = next_change(x, first, y, second)) {
      rename(a_, *change);
      rename(b_, *change);
    }
  }

  /// The next renaming that aligns the accesses, if any. Two axes of equal stride become one, after
  /// the longer has been factored to fit the shorter.
  [[nodiscard]] std::optional<Substitution> next_change(const GroupedStage& x, const Access& first,
                                                        const GroupedStage& y,
                                                        const Access& second) const {
    for (const Index& i : x.all_axes()) {
      if (has_axis(b_, i)) continue;
      const auto stride = coefficient_of(first.offset, i);
      if (!stride || *stride == 0) continue;
      for (const Index& j : y.all_axes()) {
        if (coefficient_of(second.offset, j) != stride || has_axis(a_, j)) continue;
        if (extent_of(i) == extent_of(j)) return Substitution{{name_of(j), i}};
        if (auto change = factor_axis(i, extent_of(j))) return change;
        if (auto change = factor_axis(j, extent_of(i))) return change;
      }
    }
    return std::nullopt;
  }

  Group a_;
  Group b_;
};

bool all_read_in_step(const Group& group) {
  for (const GroupedStage& reader : group) {
    const auto is_readers = [&](const Index& axis) {
      return contains(reader.axes, axis) || contains(reader.reduced, axis);
    };
    for (const Access& read : reader.reads) {
      const auto producer = std::ranges::find(group, read.buffer,
                                              [](const GroupedStage& m) { return m.store.buffer; });
      if (producer != group.end() && (!read.is_exact || read.offset != producer->store.offset ||
                                      !std::ranges::all_of(producer->axes, is_readers)))
        return false;
    }
  }
  return true;
}

bool scatters_columns(const GroupedStage& member, const GroupedStage& product) {
  const auto column = std::ranges::find_if(product.axes, [&](const Index& axis) {
    return stride_along(product.store, axis) == Stride::Unit;
  });
  return column != product.axes.end() && stride_along(member.store, *column) != Stride::Unit;
}

/// Back-to-back products accept elementwise work on a closer's results, and on the one value that
/// a fold gives each row, such as the logarithm of a softmax's total.
std::optional<Refusal> check_results(const Group& group) {
  Group core = group;
  std::erase_if(core, [](auto& member) { return !member.is_nested && !member.is_closer; });
  const Axes rows = common_axes(core);
  for (const GroupedStage& member : group) {
    if (member.is_nested || member.is_closer) continue;
    if (std::ranges::any_of(core, [&](auto& reader) { return reads_from(reader, member); }))
      return Refusal{"a product reads its operands many times"};
    if (member.reduced.empty() && same_axes(member.axes, rows)) continue;
    const auto closer = std::ranges::find_if(
        core, [&](auto& other) { return other.is_closer && same_axes(other.axes, member.axes); });
    if (!member.reduced.empty() || closer == core.end())
      return Refusal{"only elementwise work fits after a product"};
    if (scatters_columns(member, *closer)) return Refusal{"a product's columns would be scattered"};
  }
  return std::nullopt;
}

/// A product's kernel accepts only elementwise work on a finished register tile. On a CPU it also
/// accepts other products of the same left operand and size.
std::optional<Refusal> check_epilogue(const Group& group, const GroupedStage& product,
                                      const Target& target) {
  const bool takes_siblings =
      !target.is_gpu() && !has_nested_stages(group) &&
      std::ranges::count_if(group, &GroupedStage::is_contraction) <= kMostProducts;
  const auto is_epilogue = [&](const GroupedStage& member) {
    return &member != &product && !member.is_nested;
  };
  for (const GroupedStage& member : group) {
    const auto is_its_operand = [&](const GroupedStage& reader) {
      return !is_epilogue(reader) && reads_from(reader, member);
    };
    if (is_epilogue(member) && std::ranges::any_of(group, is_its_operand))
      return Refusal{"a product reads its operands many times"};
  }
  for (const GroupedStage& member : group) {
    if (!is_epilogue(member)) continue;
    const bool is_sibling =
        takes_siblings && member.is_contraction && share_left_operand(member, product);
    if ((!member.reduced.empty() && !is_sibling) || !same_axes(member.axes, product.axes)) {
      return Refusal{"only elementwise work fits after a product"};
    }
    // A GPU's convolution lays its tiles either way round.
    if (target.is_gpu() && product.reduced.size() > 1) continue;
    if (scatters_columns(member, product)) return Refusal{"a product's columns would be scattered"};
  }
  return std::nullopt;
}

/// Whether cuBLASLt and a second kernel beat our own product with an epilogue. Ours multiplies more
/// slowly, so it wins only if the depth is so short that storing the result takes much of the time.
bool is_for_the_library(const GroupedStage& member, const Target& target) {
  constexpr int64_t kDeepestFused = 512;
  if (!member.matmul_dtype) return false;
  const DType dtype = *member.matmul_dtype;
  return find_matrix_instruction(dtype, dtype, arithmetic_type(dtype), target) == nullptr ||
         !prove_at_most(extent_of(member.reduced[0]), kDeepestFused);
}

std::optional<Refusal> check_for_gpu(const Group& group, const Target& target) {
  if (std::ranges::any_of(group, [&](auto& member) { return is_for_the_library(member, target); }))
    return Refusal{"the product goes to cuBLASLt"};
  const Axes outer = common_axes(group);
  for (const GroupedStage& member : group) {
    if (!member.reduced.empty() && member.axes.size() > outer.size()) {
      return Refusal{"a team of threads has registers for only one result of each reduction"};
    }
  }
  return std::nullopt;
}

}  // namespace

GroupedStage grouped(const Stage& stage, const std::vector<Slot>& tensors) {
  std::vector<Access> reads = accesses_of(stage, [](BufferId) { return true; });
  const Access store = reads.back();
  reads.pop_back();
  for (Access& read : reads) read.is_constant = tensors[read.buffer].kind == Slot::Kind::Constant;
  Substitution renaming;
  for (const Index& axis : stage.all_axes()) renaming.emplace(name_of(axis), axis);
  const auto matmul = find_matmul(stage);
  return {0,
          stage.axes,
          stage.reduced,
          std::move(reads),
          store,
          total_instructions(stage.value),
          stage.is_contraction(),
          matmul ? std::optional(matmul->dtype) : std::nullopt,
          stage.has_own_order(),
          std::move(renaming)};
}

Group group_of(const Dataflow& flow, int stage) {
  const Stage& source = flow.stages[stage];
  GroupedStage member = grouped(source, flow.tensors);
  member.stage = stage;
  const int bytes = member.store.element_bytes;
  if (const auto awaited = flow.awaited.find(source.buffer); awaited != flow.awaited.end()) {
    for (const TensorId tensor : awaited->second) member.reads.push_back({tensor, 0, bytes});
    member.stands_alone = true;
  }
  member.stands_alone |= flow.avoidable_copies.contains(source.buffer);
  return {std::move(member)};
}

std::optional<Group> group_together(const Dataflow& flow, const std::vector<int>& stages,
                                    bool has_siblings) {
  Group group;
  for (const int stage : stages)
    group = AxisMatcher(std::move(group), group_of(flow, stage)).align(has_siblings);
  const bool fits =
      all_read_in_step(group) && std::ranges::none_of(group, &GroupedStage::stands_alone);
  return fits ? std::optional(group) : std::nullopt;
}

bool reads_from(const GroupedStage& reader, const GroupedStage& producer) {
  return std::ranges::count(reader.reads, producer.store.buffer, &Access::buffer) > 0;
}

bool has_nested_stages(const Group& group) {
  return std::ranges::any_of(group, &GroupedStage::is_nested);
}

bool is_back_to_back(const Group& group) {
  return std::ranges::any_of(group, &GroupedStage::is_closer);
}

std::variant<Group, Refusal> align(const Group& a, const Group& b) {
  if (a[0].stands_alone || b[0].stands_alone)
    return Refusal{"a scan, a sort or a scatter has loops of its own"};
  int instructions = 0;
  for (const Group* group : {&a, &b}) {
    for (const GroupedStage& member : *group) instructions += member.instructions;
  }
  if (a.size() + b.size() > kMostMembers || instructions > kMostInstructions) {
    return Refusal{"the kernel would be too long"};
  }
  Group group = AxisMatcher(a, b).align(!has_nested_stages(a) && !has_nested_stages(b));
  if (!all_read_in_step(group)) return Refusal{"a result is read at other points than its own"};
  return group;
}

std::variant<Group, Refusal> merge(const Group& a, const Group& b, const Target& target) {
  if (has_nested_stages(a) && has_nested_stages(b))
    return Refusal{"each has a product within the loops of another"};
  auto aligned = align(a, b);
  if (std::holds_alternative<Refusal>(aligned)) return aligned;
  Group group = std::get<Group>(std::move(aligned));
  if (is_back_to_back(group)) {
    if (auto refusal = check_results(group)) return *refusal;
    return group;
  }
  for (const GroupedStage& member : group) {
    if (!member.is_contraction || member.is_nested) continue;
    if (auto refusal = check_epilogue(group, member, target)) return *refusal;
  }
  if (!target.is_gpu()) return group;
  if (auto refusal = check_for_gpu(group, target)) return *refusal;
  return group;
}

}  // namespace braze
