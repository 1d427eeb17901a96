#include "fusion/program_writer.h"

#include <algorithm>
#include <set>

#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

/// Whether `step`, or a step within it, gives one of `symbols` a value.
bool defines_any(const host::Step& step, const SymbolNames& symbols) {
  const auto is_named = [&](const Index& symbol) { return symbols.contains(name_of(symbol)); };
  if (const auto* read = std::get_if<host::ReadSizes>(&step))
    return std::ranges::any_of(read->symbols, is_named);
  if (const auto* assign = std::get_if<host::Assign>(&step))
    return std::ranges::any_of(assign->definitions, is_named, &Definition::symbol);
  return std::ranges::any_of(children_of(step), [&](const host::Steps* inner) {
    return std::ranges::any_of(*inner, [&](auto& each) { return defines_any(each, symbols); });
  });
}

/// The place in `steps` just after the last one that `sizes` depend on.
host::Steps::iterator once_known(host::Steps& steps, std::span<const Index> sizes) {
  SymbolNames symbols;
  for (const Index& size : sizes) add_symbols(size, symbols);
  const auto defines = [&](const host::Step& step) { return defines_any(step, symbols); };
  return std::find_if(steps.rbegin(), steps.rend(), defines).base();
}

/// Inserts `step` as soon as `sizes` are known and have been checked.
void insert_once_known(host::Steps& steps, std::span<const Index> sizes, host::Step step) {
  auto place = once_known(steps, sizes);
  if (place != steps.end() && std::holds_alternative<host::Check>(*place)) ++place;
  steps.insert(place, std::move(step));
}

}  // namespace

void ProgramWriter::add(Kernel kernel, Launch launch) {
  launch.kernel = kernels_.add(program_, std::move(kernel));
  host::Steps& steps = program_.steps;
  if (steps.empty() || !std::holds_alternative<host::Launches>(steps.back()))
    steps.emplace_back(host::Launches{program_.launches.size(), program_.launches.size()});
  ++std::get<host::Launches>(steps.back()).end;
  program_.launches.push_back(std::move(launch));
}

void ProgramWriter::add_chain(Chain chain) {
  chain.first = program_.launches.size() - (chain.end - chain.first);
  chain.end = program_.launches.size();
  program_.chains.push_back(std::move(chain));
}

void ProgramWriter::add_read(const Node& size_of, TensorId operand) {
  program_.steps.emplace_back(host::ReadSizes{
      operand, size_of.defines, size_of.origin.empty() ? "the model" : size_of.origin});
}

ProgramWriter::Inlined ProgramWriter::add_region(const Program& region,
                                                 std::span<const TensorId> operands,
                                                 const std::vector<TensorId>& results,
                                                 const Node& node) {
  Inlined inlined;
  std::vector<TensorId> renamed;
  const size_t first_tensor = tensors().size();
  for (Slot slot : region.tensors) {
    if (slot.kind == Slot::Kind::Input) {
      renamed.push_back(operands[slot.port]);
      continue;
    }
    renamed.push_back(static_cast<TensorId>(tensors().size()));
    slot.node = -1;
    tensors().push_back(std::move(slot));
  }
  for (size_t id = first_tensor; id < tensors().size(); ++id) {
    Slot& slot = tensors()[id];
    if (slot.kind == Slot::Kind::Part) slot.whole = renamed[slot.whole];
    if (slot.kind != Slot::Kind::Output) continue;
    slot.whole = results[inlined.outputs.size()];
    slot.kind = slot.whole < 0 ? Slot::Kind::Temporary : Slot::Kind::Part;
    slot.port = -1;
    inlined.outputs.push_back(static_cast<TensorId>(id));
  }

  const size_t first_launch = program_.launches.size();
  inlined.steps = append_launches(program_, kernels_, region, renamed);
  for (Launch& launch : std::span(program_.launches).subspan(first_launch)) {
    ++launch.depth;
    if (node.op == Op::While) launch.loops.push_back(trip_count(node));
  }
  // A result's memory is reserved for the whole of it, and not for the region's part.
  std::erase_if(inlined.steps, [&](const host::Step& step) {
    const auto* reserve = std::get_if<host::Reserve>(&step);
    return reserve != nullptr && tensors()[reserve->tensor].kind == Slot::Kind::Part;
  });
  return inlined;
}

void ProgramWriter::add_regions(const Node& node, const std::vector<Program>& regions,
                                const std::vector<TensorId>& operands,
                                const std::vector<TensorId>& results) {
  if (node.op == Op::If) return add_branch(node, regions, operands, results);
  add_loop(node, regions[0], operands, results);
}

void ProgramWriter::add_branch(const Node& node, const std::vector<Program>& regions,
                               std::span<const TensorId> operands,
                               const std::vector<TensorId>& results) {
  std::vector<TensorId> late;
  for (const TensorId result : results) {
    if (result < 0) continue;
    if (depends_on_exports(tensors()[result].shape, node)) {
      late.push_back(result);
    } else {
      program_.steps.emplace_back(room_for(result));
    }
  }
  std::vector<host::Steps> sides;
  for (size_t side = 0; side < regions.size(); ++side) {
    const Graph& graph = *node.regions[side];
    host::Steps steps = add_region(regions[side], operands, results, node).steps;
    operands = operands.subspan(graph.inputs.size());
    for (size_t i = 0; i < graph.sizes.size(); ++i) {
      insert_once_known(steps, {&graph.sizes[i], 1},
                        host::Assign{{{node.defines[i], graph.sizes[i]}}});
    }
    for (const TensorId result : late)
      insert_once_known(steps, tensors()[result].shape, room_for(result));
    sides.push_back(std::move(steps));
  }
  program_.steps.emplace_back(
      host::Fork{node.indices[0], std::move(sides[0]), std::move(sides[1])});
}

void ProgramWriter::add_loop(const Node& node, const Program& body,
                             std::span<const TensorId> operands, std::vector<TensorId> results) {
  const Index& step = node.defines[0];
  std::fill_n(results.begin(), node.number, -1);
  auto [steps, outputs] = add_region(body, operands, results, node);
  for (size_t i = node.number; i < results.size(); ++i) {
    if (results[i] < 0) continue;
    Slot& row = tensors()[outputs[i]];
    row.offset = step * bytes_of(row);
    if (!depends_on_exports(tensors()[results[i]].shape, node)) {
      program_.steps.emplace_back(room_for(results[i]));
      continue;
    }
    program_.steps.emplace_back(host::Reserve{results[i], 0});
    insert_once_known(steps, row.shape,
                      host::Reserve{results[i], row.offset + bytes_of(row), row.offset});
  }
  for (int i = 0; i < node.number; ++i) {
    // No launch writes an empty tensor, but its life has to start before the loop all the same.
    if (bytes_of(tensors()[operands[i]]) == 0) program_.steps.emplace_back(room_for(operands[i]));
    steps.emplace_back(host::Swap{operands[i], outputs[i]});
  }
  host::Assign start{{{step, 0}}};
  host::Assign next{{{step, step + 1}}};
  for (size_t i = 1; i < node.defines.size(); ++i) {
    start.definitions.push_back({node.defines[i], node.indices[i]});
    next.definitions.push_back({node.defines[i], node.regions[0]->sizes[i - 1]});
  }
  steps.emplace_back(std::move(next));
  program_.steps.emplace_back(std::move(start));
  program_.steps.emplace_back(host::Repeat{node.indices[0], std::move(steps)});
}

Program ProgramWriter::finish(const Graph& graph, bool is_region) && {
  host::Steps& steps = program_.steps;
  for (const Requirement& requirement : graph.requirements) {
    auto place = once_known(steps, {&requirement.slack, 1});
    if (place == steps.begin() && !is_region) continue;
    if (place == steps.end() || !std::holds_alternative<host::Check>(*place))
      place = steps.emplace(place, host::Check());
    std::get<host::Check>(*place).requirements.push_back(requirement);
  }
  if (is_region) return std::move(program_);

  std::set<TensorId> reserved;
  host::for_each_step(steps, [&](const host::Step& step) {
    if (const auto* reserve = std::get_if<host::Reserve>(&step)) reserved.insert(reserve->tensor);
  });
  for (TensorId id = 0; id < std::ssize(tensors()) && tensors()[id].port >= 0; ++id) {
    const Slot& slot = tensors()[id];
    if (slot.kind == Slot::Kind::Output && !reserved.contains(id) &&
        once_known(steps, slot.shape) != steps.begin())
      insert_once_known(steps, slot.shape, room_for(id));
  }
  return std::move(program_);
}

}  // namespace braze
