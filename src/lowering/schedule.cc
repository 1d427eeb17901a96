#include "lowering/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ir/access.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// `extent`, or a number above it if it changes with other loops.
Index fixed_bound(const Index& extent) {
  return mentions_variables(extent) ? Index(interval_of(extent).max) : extent;
}

/// The loops that `offset` depends on, with a vector loop last.
Axes packing_axes(const Statement& statement, const Index& offset) {
  Axes axes;
  for (const bool vector : {false, true}) {
    for (const NestLoop& loop : statement.loops) {
      if ((loop.tiling.lanes > 1) == vector && mentions(offset, loop.variable))
        axes.push_back(loop.variable);
    }
  }
  return axes;
}

void replace_value(Statement& statement, const Expr& from, const Expr& to) {
  statement.stage.value =
      Rewriter([&](const Expr& e) { return e == from ? to : e; })(statement.stage.value);
}

class Applier {
 public:
  Applier(Nest& nest, const std::string& stage) : nest_(nest), place_(find_stage(stage)) {}

  void operator()(const Split& step) {
    if (step.factor < 1) refuse("a loop cannot be split by {}", step.factor);
    const auto position = find_loop(step.loop);
    const Index extent = extent_of(position->variable);
    const Index outer = variable(step.loop + ".o", ceil_div(extent, step.factor));
    const Index inner = variable(step.loop + ".i", min(step.factor, extent - outer * step.factor));
    *position = {inner, position->is_reduced};
    loops().insert(position, {outer, position->is_reduced});

    const Substitution values = {{step.loop, outer * step.factor + inner}};
    statement().stage = substitute(statement().stage, values);
    for (NestLoop& loop : loops()) loop.variable = substitute(loop.variable, values);
  }

  void operator()(const Reorder& step) {
    for (const std::string& name : step.loops) {
      const auto position = find_loop(name);
      std::rotate(position, position + 1, loops().end());
    }
  }

  void operator()(const Tile& step) {
    const auto& [lanes, copies] = step.tiling;
    if (!std::has_single_bit(static_cast<unsigned>(lanes)) || copies.empty() ||
        copies.back() != 1 ||
        std::ranges::adjacent_find(copies, std::less_equal()) != copies.end()) {
      refuse("{} is not a tiling: copies fall to 1, and lanes are a power of 2",
             to_string(step.tiling));
    }
    find_loop(step.loop)->tiling = step.tiling;
  }

  void operator()(const Parallel& step) { statement().parallel_depth = checked_depth(step.depth); }

  void operator()(const Share& step) { statement().shared_depth = checked_depth(step.depth); }

  void operator()(const Subtotal& step) {
    const auto loop = find_loop(step.loop);
    if (!loop->is_reduced) refuse("loop {} is not reduced", step.loop);
    loop->subtotals = true;
  }

  void operator()(const Keep& step) {
    const std::vector<Expr> parts = subexpressions(statement().stage.value);
    const size_t before = find_stage(step.before);
    if (step.value < 0 || step.value >= std::ssize(parts) || before > place_ ||
        !can_keep(parts[step.value])) {
      refuse("value {} cannot be kept ahead of {}", step.value, step.before);
    }
    const Expr& value = parts[step.value];
    const auto id = static_cast<BufferId>(nest_.buffers.size());
    Statement kept{{id, {}, {}, {}, std::nullopt, value}, {}};
    Buffer buffer{fmt::format("kept{}", id), value->dtype, Storage::Local};
    for (int depth = 0; depth < std::ssize(loops()); ++depth) {
      const Index& axis = loops()[depth].variable;
      if (depth >= step.depth && !mentions(value, axis)) continue;
      kept.loops.push_back({axis});
      kept.stage.axes.push_back(axis);
      buffer.shape.push_back(fixed_bound(extent_of(axis)));
    }
    kept.stage.subscripts = kept.stage.axes;

    const Expr read = load(id, value->dtype, kept.stage.axes);
    for (Statement& later : std::span(nest_.statements).subspan(place_)) {
      const Axes axes = later.stage.all_axes();
      if (std::ranges::all_of(kept.stage.axes, [&](auto& axis) { return contains(axes, axis); })) {
        replace_value(later, value, read);
      }
    }
    nest_.buffers.push_back(std::move(buffer));
    nest_.statements.insert(nest_.statements.begin() + static_cast<int>(before), std::move(kept));
  }

  void operator()(const Pack& step) {
    for (const Expr& read : loads_of(statement().stage.value)) {
      if (nest_.buffers[read->number].name != step.buffer) continue;
      const auto packing = find_packing(nest_, statement(), read);
      if (!packing) break;
      const Shape shape(packing->extents.begin(), packing->extents.end());
      const Index offset = flatten(packing_axes(statement(), read->indices[0]), shape);
      replace_value(statement(), read, load(packing->buffer, read->dtype, {offset}));
      nest_.packings.push_back(*packing);
      return;
    }
    refuse("{} is not a constant that is read once, at fixed strides", step.buffer);
  }

 private:
  Statement& statement() { return nest_.statements[place_]; }
  std::vector<NestLoop>& loops() { return statement().loops; }

  [[nodiscard]] size_t find_stage(const std::string& name) const {
    for (size_t i = 0; i < nest_.statements.size(); ++i) {
      if (nest_.name_of(nest_.statements[i]) == name) return i;
    }
    refuse("there is no stage {}", name);
  }

  std::vector<NestLoop>::iterator find_loop(const std::string& name) {
    const auto found =
        std::ranges::find(loops(), name, [](auto& loop) { return name_of(loop.variable); });
    if (found == loops().end()) refuse("there is no loop {}", name);
    return found;
  }

  int checked_depth(int depth) {
    if (depth < 0 || depth > std::ssize(loops())) refuse("there are not {} loops", depth);
    return depth;
  }

  Nest& nest_;
  size_t place_;
};

struct ActionText {
  std::string operator()(const Split& s) const {
    return fmt::format("split {} by {}", s.loop, s.factor);
  }
  std::string operator()(const Reorder& s) const {
    return fmt::format("reorder {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const Tile& s) const {
    return fmt::format("tile {} in {}", s.loop, to_string(s.tiling));
  }
  std::string operator()(const Parallel& s) const { return fmt::format("parallel {}", s.depth); }
  std::string operator()(const Share& s) const { return fmt::format("share {}", s.depth); }
  std::string operator()(const Subtotal& s) const { return "subtotal " + s.loop; }
  std::string operator()(const Keep& s) const {
    return fmt::format("keep %{} before {} at depth {}", s.value, s.before, s.depth);
  }
  std::string operator()(const Pack& s) const { return "pack " + s.buffer; }
};

std::string step_text(const Step& step) {
  return step.stage + ": " + std::visit(ActionText{}, step.action);
}

}  // namespace

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule) text += step_text(step) + "\n";
  return text;
}

int Nest::common_depth(size_t first, size_t second) const {
  int depth = static_cast<int>(statements[first].loops.size());
  for (size_t i = first + 1; i <= second; ++i) depth = std::min(depth, statements[i].shared_depth);
  return depth;
}

Nest unscheduled(const Kernel& kernel) {
  Nest nest{kernel.name, kernel.buffers, {}, {}};
  for (const Stage& stage : kernel.stages) {
    Statement& statement = nest.statements.emplace_back(Statement{stage, {}});
    for (const Index& axis : stage.all_axes())
      statement.loops.push_back({axis, contains(stage.reduced, axis)});
  }
  return nest;
}

void apply_step(const Step& step, Nest& nest) {
  try {
    std::visit(Applier(nest, step.stage), step.action);
  } catch (const Error& error) {
    refuse("step '{}' of kernel {}: {}", step_text(step), nest.name, error.what());
  }
}

Nest replay(const Kernel& kernel, const Schedule& schedule) {
  Nest nest = unscheduled(kernel);
  for (const Step& step : schedule) apply_step(step, nest);
  return nest;
}

std::optional<Packing> find_packing(const Nest& nest, const Statement& statement,
                                    const Expr& load) {
  if (load->kind != ExprKind::Load || !load->operands.empty() || !load->guard.empty())
    return std::nullopt;
  const auto buffer = static_cast<BufferId>(load->number);
  ptrdiff_t reads = std::ranges::count(nest.packings, buffer, &Packing::buffer);
  for (const Statement& other : nest.statements) {
    reads +=
        std::ranges::count(loads_of(other.stage.value), buffer, [](auto& e) { return e->number; });
  }
  if (nest.buffers[buffer].storage != Storage::Constant || reads != 1) return std::nullopt;

  Packing packing{buffer, 0, {}, {}};
  Index start = load->indices[0];
  for (const Index& axis : packing_axes(statement, start)) {
    const auto stride = coefficient_of(start, axis).value_or(axis).constant();
    const auto extent = fixed_bound(extent_of(axis)).constant();
    if (!stride || !extent) return std::nullopt;
    packing.extents.push_back(*extent);
    packing.strides.push_back(*stride);
    start = start - axis * *stride;
  }
  if (!start.constant()) return std::nullopt;
  packing.start = Polynomial::offset(start);
  return packing;
}

}  // namespace braze
