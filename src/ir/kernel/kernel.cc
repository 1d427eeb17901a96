#include "ir/kernel/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/kernel/expr_text.h"

namespace braze {
namespace {

std::string axes_text(const Axes& axes) {
  std::vector<std::string> ranges;
  for (const Index& axis : axes) ranges.push_back(fmt::format("{} < {}", axis, extent_of(axis)));
  return fmt::format("({})", fmt::join(ranges, ", "));
}

/// Whether `e` is the load `read` wherever that load's guard holds, and elsewhere a number.
bool is_guarded_value(const Expr& e, const Expr& read) {
  // Halves are chosen as float32.
  const auto bare = [](const Expr& x) {
    return x.is(Op::Cast) && x->form == Form::Unrounded ? x[0] : x;
  };
  const Expr choice = bare(e);
  return e == read ||
         (e->dtype == read->dtype && choice.is(Op::Select) && choice[0] == holds(read->guard) &&
          bare(choice[1]) == read && choice[2]->kind == ExprKind::Literal);
}

void verify(const Kernel& kernel) {
  std::map<BufferId, const Stage*> producers;
  for (const Stage& stage : kernel.stages) {
    const auto require = [&](bool holds, std::string_view what) {
      if (!holds) internal_error("{} in\n{}", what, to_string(kernel));
    };
    const Buffer& target = kernel.buffers[stage.buffer];
    require(stage.value->dtype == target.dtype, "a stage's type differs from its buffer's");
    require(!stage.combiner || target.storage == Storage::Local, "a reduction is not local");
    require(std::ranges::mismatch(kernel.outer, stage.axes).in1 == kernel.outer.end(),
            "a stage lacks an outer axis");
    const Axes axes = stage.all_axes();
    for (const Expr& read : loads_of(stage.value)) {
      const Storage storage = kernel.buffers[read->number].storage;
      require(storage != Storage::Output && storage != Storage::Updated, "an output is read");
      if (storage != Storage::Local) continue;
      const auto producer = producers.find(static_cast<BufferId>(read->number));
      require(producer != producers.end() && read->indices == producer->second->axes &&
                  std::ranges::all_of(read->indices, [&](auto& i) { return contains(axes, i); }),
              "a local is read early, or at another point");
    }
    require(producers.emplace(stage.buffer, &stage).second, "a buffer is written twice");
  }
}

}  // namespace

bool contains(const Axes& axes, const Index& axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

Index thread_count() { return symbol("$threads", {1, Interval::kNoMax}); }

bool same_axes(const Axes& a, const Axes& b) { return std::ranges::is_permutation(a, b); }

Axes joined(Axes a, const Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Shape extents_of(const Axes& axes) {
  Shape extents;
  for (const Index& axis : axes) extents.push_back(extent_of(axis));
  return extents;
}

Axes substitute_axes(const Axes& axes, const Substitution& values) {
  Axes result;
  for (const Index& value : substitute(axes, values)) {
    for_each_atom(value, [&](const AtomRef& atom) {
      const Index axis = Polynomial::from(atom);
      if (atom->kind == AtomKind::Variable && !contains(result, axis)) result.push_back(axis);
    });
  }
  return result;
}

Stage substitute(const Stage& stage, const Substitution& values) {
  Stage result = stage;
  result.subscripts = substitute(stage.subscripts, values);
  result.axes = substitute_axes(stage.axes, values);
  result.reduced = substitute_axes(stage.reduced, values);
  result.value = substituter(values)(stage.value);
  return result;
}

Stage map_indices(Stage stage, const IndexChange& change) {
  std::ranges::transform(stage.subscripts, stage.subscripts.begin(), change);
  stage.value = Rewriter([&](const Expr& e) { return map_node_indices(e, change); })(stage.value);
  return stage;
}

std::vector<Index> indices_of(const Stage& stage) {
  std::vector<Index> indices = stage.subscripts;
  for (const Expr& part : subexpressions(stage.value)) {
    indices = joined(joined(std::move(indices), part->indices), part->guard);
  }
  return indices;
}

bool reads(const Stage& stage, BufferId buffer) {
  return std::ranges::any_of(loads_of(stage.value),
                             [&](const Expr& e) { return e->number == buffer; });
}

std::vector<Expr> loads_of(const Expr& value) {
  std::vector<Expr> loads = subexpressions(value);
  std::erase_if(loads, [](const Expr& e) { return e->kind != ExprKind::Load; });
  return loads;
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("kernel {}{} over {}\n", kernel.name,
                                 print_parameters(kernel.buffers), axes_text(kernel.outer));
  for (const Stage& stage : kernel.stages) {
    Axes inner(stage.axes.begin() + std::min(std::ssize(kernel.outer), std::ssize(stage.axes)),
               stage.axes.end());
    if (stage.is_scatter()) inner = stage.reduced;
    const std::string value = print_expr(stage.value, kernel.buffers, "    ", text);
    text +=
        fmt::format("  {}{} = ", kernel.buffers[stage.buffer].name, to_string(stage.subscripts));
    if (stage.is_sort()) text += fmt::format("order over {} of ", axes_text(stage.reduced));
    if (stage.combiner) {
      text += fmt::format(
          "{} over {} of ",
          stage.is_contraction()
              ? "dot"
              : fmt::format("{}{}", stage.is_scan() ? "running " : "", info(*stage.combiner).name),
          axes_text(stage.reduced));
    }
    text += value + (inner.empty() ? "" : " for " + axes_text(inner)) + "\n";
  }
  return text;
}

std::pair<TensorId, Index> place_of(const std::vector<Slot>& tensors, TensorId id) {
  Index offset = 0;
  for (; tensors[id].kind == Slot::Kind::Part; id = tensors[id].whole)
    offset = offset + tensors[id].offset;
  return {id, offset};
}

std::optional<Index> padding_of_copy(const Kernel& kernel) {
  if (kernel.stages.size() != 1 || kernel.buffers.size() != 2 ||
      kernel.buffers[0].storage != Storage::Input)
    return std::nullopt;
  const Stage& stage = kernel.stages[0];
  const std::vector<Expr> reads = loads_of(stage.value);
  if (reads.size() != 1 || !reads[0]->operands.empty() || !stage.reduced.empty() ||
      !is_guarded_value(stage.value, reads[0]))
    return std::nullopt;
  const Guard& guard = reads[0]->guard;
  const Index shift = stage.subscripts[0] - reads[0]->indices[0];
  if (guard.empty() && shift == 0) return 0;
  if (guard.size() != 1) return std::nullopt;
  for (const Index& axis : stage.axes) {
    const Index excess = extent_of(axis) - 1 - axis - guard[0];
    if (excess == 0 || mentions_variables(excess) || !divide_exactly(shift, excess)) continue;
    Axes others = stage.axes;
    std::erase(others, axis);
    return excess * product(extents_of(others));
  }
  return std::nullopt;
}

std::string to_string(const Chain& chain) {
  std::string text = fmt::format("chain launches {} to {} for {}\n", chain.first, chain.end - 1,
                                 axes_text(chain.bands));
  for (const auto& [symbol, value] : chain.definitions)
    text += fmt::format("  {} = {}\n", symbol, value);
  return text;
}

std::string to_string(const Program& program) {
  std::string text;
  for (size_t id = 0; id < program.tensors.size(); ++id) {
    const Slot& slot = program.tensors[id];
    text += fmt::format("t{}: {}{} ", id, name_of(slot.dtype), to_string(slot.shape));
    text += slot.kind == Slot::Kind::Part
                ? fmt::format("is in t{}, at {}\n", slot.whole, slot.offset)
                : fmt::format("holds {}%{}\n", slot.kind == Slot::Kind::Band ? "a band of " : "",
                              slot.node);
  }
  for (const Kernel& kernel : program.kernels) text += "\n" + to_string(kernel);
  text += "\n";
  text += to_string(program.steps, [&](size_t position) {
    const Launch& launch = program.launches[position];
    const Kernel& kernel = program.kernels[launch.kernel];
    std::string lines =
        fmt::format("launch {}(t{})  # {}\n", kernel.name, fmt::join(launch.arguments, ", t"),
                    fmt::join(launch.nodes, ", "));
    for (size_t i = 0; i < launch.sizes.size(); ++i)
      lines += fmt::format("  {} = {}\n", kernel.sizes[i], launch.sizes[i].value);
    return lines;
  });
  for (const Chain& chain : program.chains) text += to_string(chain);
  return text;
}

void verify(const Program& program) {
  for (const Kernel& kernel : program.kernels) verify(kernel);
  std::vector<bool> written;
  written.reserve(program.tensors.size());
  for (const Slot& slot : program.tensors) {
    written.push_back(slot.kind == Slot::Kind::Input || slot.kind == Slot::Kind::Constant);
  }
  // What a loop gives back may be empty, and never written.
  std::vector<bool> is_reserved(program.tensors.size());
  host::for_each_step(program.steps, [&](const host::Step& step) {
    if (const auto* reserve = std::get_if<host::Reserve>(&step))
      is_reserved[owner_of(program, reserve->tensor)] = true;
  });
  for (const Launch& launch : program.launches) {
    const Kernel& kernel = program.kernels[launch.kernel];
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const TensorId tensor = launch.arguments[i];
      const TensorId owner = owner_of(program, tensor);
      const bool writes = kernel.buffers[i].storage == Storage::Output;
      if (writes ? tensor == owner && written[owner] : !written[owner] && !is_reserved[owner])
        internal_error("{} reads t{} too early, or writes it again", kernel.name, tensor);
      written[owner] = true;
    }
  }
}

}  // namespace braze
