#include "frontend/ops/control_flow.h"

#include <algorithm>
#include <array>

#include "frontend/builder/region_builder.h"
#include "frontend/ops/movement.h"
#include "ir/dtype.h"
#include "ir/graph/regions.h"
#include "ir/undecided.h"

namespace braze {
namespace {

using Values = std::vector<Value>;

const Node& output_of(const Region& region, size_t number) {
  return region.graph[region.graph.outputs[number].node];
}

/// Writes the sizes of an output as `shape` does.
void restate_output(Region& region, size_t number, const Shape& shape) {
  NodeId& id = region.graph.outputs[number].node;
  id = with_shape(region.graph, id, shape);
}

/// Makes `regions` the node's, and adds the node.
Value add_with_regions(Builder& builder, Node node, std::span<Region> regions) {
  std::vector<Derivatives> derivatives;
  for (Region& region : regions) {
    node.operands.insert(node.operands.end(), region.captures.begin(), region.captures.end());
    node.regions.push_back(std::make_shared<Graph>(std::move(region.graph)));
    derivatives.push_back(std::move(region.derivatives));
  }
  Value added = builder.add(std::move(node));
  builder.derivatives().of_regions[builder.id(added)] = std::move(derivatives);
  return added;
}

struct Type {
  DType dtype;
  Shape shape;
};

Values results_of(const Value& source, const std::vector<Type>& types) {
  Values results;
  for (const auto& [dtype, shape] : types) {
    results.push_back(
        Builder::of(source).result(source, static_cast<int>(results.size()), dtype, shape));
  }
  return results;
}

class BranchBuilder {
 public:
  BranchBuilder(Builder& builder, const Branch& if_true, const Branch& if_false)
      : builder_(builder),
        start_(builder.facts().now()),
        regions_{region_of(builder, if_true), region_of(builder, if_false)} {}

  Values finish(const Index& condition) && {
    const size_t count = regions_[0].graph.outputs.size();
    if (regions_[1].graph.outputs.size() != count)
      refuse("the branches give {} and {} results", count, regions_[1].graph.outputs.size());
    if (only_chooses_tables()) return chosen_tables(condition);
    std::vector<Type> types;
    for (size_t i = 0; i < count; ++i) {
      const Node a = output_of(regions_[0], i), b = output_of(regions_[1], i);
      if (a.dtype != b.dtype || a.shape.size() != b.shape.size()) {
        refuse_until_fixed(
            "the branches give {} and {}, which differ in dtype or rank, and only a run can "
            "tell which is taken: fix the sizes or the inputs that decide that",
            type_of(a), type_of(b));
      }
      Shape shape;
      for (size_t axis = 0; axis < a.shape.size(); ++axis)
        shape.push_back(common_size(a.shape[axis], b.shape[axis]));
      for (Region& region : regions_)
        restate_output(region, i, substitute(shape, with_exported(node_, region.graph.sizes)));
      types.push_back({a.dtype, std::move(shape)});
    }
    node_.indices = {condition};
    return results_of(add_with_regions(builder_, std::move(node_), regions_), types);
  }

 private:
  static Region region_of(Builder& builder, const Branch& branch) {
    RegionBuilder region(builder);
    return region.finish(branch());
  }

  /// Whether each result is one of two float constants that differ at most in their number of rows,
  /// as the rotary tables for short and for long contexts do.
  [[nodiscard]] bool only_chooses_tables() const {
    for (size_t i = 0; i < regions_[0].graph.outputs.size(); ++i) {
      const Node &a = output_of(regions_[0], i), &b = output_of(regions_[1], i);
      if (a.op != Op::Constant || b.op != Op::Constant || !is_float(a.dtype) ||
          a.dtype != b.dtype || a.shape.size() < 2 || b.shape.size() < 2 ||
          !std::ranges::equal(std::span(a.shape).subspan(1), std::span(b.shape).subspan(1)))
        return false;
    }
    return regions_[0].graph.requirements.empty() && regions_[1].graph.requirements.empty();
  }

  /// Views of the tables laid end to end, where a branch would copy one at every run.
  Values chosen_tables(const Index& condition) {
    const Index is_second = 1 - min(max(condition, 0), 1);
    Values results;
    for (size_t i = 0; i < regions_[0].graph.outputs.size(); ++i) {
      const Value a = builder_.constant(output_of(regions_[0], i).tensor);
      const Value b = builder_.constant(output_of(regions_[1], i).tensor);
      results.push_back(slice(concat({a, b}, 0), 0, is_second * a.dim(0),
                              a.dim(0) + is_second * (b.dim(0) - a.dim(0))));
    }
    return results;
  }

  /// The size that is `a` after the first branch, and `b` after the second.
  Index common_size(const Index& a, const Index& b) {
    if (regions_[0].facts.is_known_by(a, start_) && regions_[1].facts.settle(a) == b) return a;
    if (regions_[1].facts.is_known_by(b, start_) && regions_[0].facts.settle(b) == a) return b;
    std::vector<Index>& first = regions_[0].graph.sizes;
    std::vector<Index>& second = regions_[1].graph.sizes;
    for (size_t i = 0; i < first.size(); ++i) {
      if (first[i] == a && second[i] == b) return node_.defines[i];
    }
    first.push_back(a);
    second.push_back(b);
    return node_.defines.emplace_back(builder_.new_symbol("n"));
  }

  Builder& builder_;
  int start_;
  std::array<Region, 2> regions_;
  Node node_ = host_node(Op::If);
};

class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, const Values& initial)
      : builder_(builder), start_(builder.facts().now()) {
    // Loops at one depth share the name, so that their kernels can be the same.
    node_.defines = {symbol(fmt::format("$step{}", builder.steps().size()))};
    node_.indices = {1};
    node_.number = static_cast<int>(initial.size());
    for (const Value& x : initial) {
      node_.operands.push_back(builder.id(x));
      types_.push_back({x.dtype(), x.shape()});
    }
  }

  Values finish(const LoopBounds& bounds, const LoopBody& body) && {
    do {
      build_body(body);
    } while (find_varying_sizes());
    Graph& graph = region_.graph;
    for (const auto& [carried, axis] : varying_)
      graph.sizes.push_back(output_of(region_, carried).shape[axis]);
    const Substitution next = with_exported(node_, graph.sizes);
    for (size_t i = 0; i < types_.size(); ++i)
      restate_output(region_, i, substitute(types_[i].shape, next));

    const bool may_stop = !prove_at_most(1, goes_on_);
    if (bounds.count && !may_stop) {
      node_.indices[0] = max(*bounds.count, 0) * bounds.starts - step();
    } else {
      const Index goes_on = may_stop ? carry("go", {}, bounds.starts, goes_on_) : bounds.starts;
      node_.indices[0] = bounds.count ? min(*bounds.count - step(), goes_on) : goes_on;
    }
    add_stacks();
    return results_of(add_with_regions(builder_, std::move(node_), {&region_, 1}), types_);
  }

 private:
  [[nodiscard]] Index step() const { return node_.defines[0]; }

  void build_body(const LoopBody& body) {
    RegionBuilder region(builder_, step());
    for (const Index& symbol : node_.defines) builder_.facts().declare(symbol, /*is_pinned=*/false);
    Values carried;
    for (const auto& [dtype, shape] : types_) carried.push_back(region.parameter(dtype, shape));
    Iteration made = body(step(), carried);
    if (made.carried.size() != carried.size())
      refuse("a step turns {} values into {}", carried.size(), made.carried.size());
    for (size_t i = 0; i < carried.size(); ++i) {
      const Value& next = made.carried[i];
      if (next.dtype() != carried[i].dtype() || next.rank() != carried[i].rank())
        refuse("a step turns {} into {}", type_of(carried[i]), type_of(next));
    }
    made.carried.insert(made.carried.end(), made.rows.begin(), made.rows.end());
    region_ = region.finish(made.carried);
    goes_on_ = region_.facts.settle(made.goes_on);
  }

  /// Gives a symbol to each carried size that the last attempt took to be constant, but changed.
  /// Returns whether there was any.
  bool find_varying_sizes() {
    const size_t before = varying_.size();
    for (size_t i = 0; i < types_.size(); ++i) {
      for (size_t axis = 0; axis < types_[i].shape.size(); ++axis) {
        Index& size = types_[i].shape[axis];
        if (std::ranges::count(node_.defines, size) > 0 ||
            region_.facts.settle(size) == output_of(region_, i).shape[axis])
          continue;
        varying_.emplace_back(i, axis);
        node_.indices.push_back(size);
        size = node_.defines.emplace_back(builder_.new_symbol("n"));
      }
    }
    return varying_.size() > before;
  }

  Index carry(std::string_view hint, Interval range, const Index& initial, const Index& next) {
    node_.indices.push_back(initial);
    region_.graph.sizes.push_back(next);
    return node_.defines.emplace_back(builder_.new_symbol(hint, range));
  }

  void add_stacks() {
    std::optional<Index> steps = trip_count(node_);
    for (size_t i = types_.size(); i < region_.graph.outputs.size(); ++i) {
      if (!steps) steps = carry("steps", {0}, 0, step() + 1);
      Shape shape = {*steps};
      for (const Index& size : output_of(region_, i).shape) {
        if (region_.facts.is_known_by(size, start_)) {
          shape.push_back(size);
          continue;
        }
        shape.push_back(carry("n", {0}, 0, size));
        const std::string& origin = builder_.facts().origin();
        region_.graph.requirements.push_back(
            {max(-step(), equality_slack(shape.back(), size)),
             (origin.empty() ? "a loop" : origin) + " needs rows of one shape from every step"});
      }
      types_.push_back({output_of(region_, i).dtype, std::move(shape)});
    }
  }

  Builder& builder_;
  int start_;
  Node node_ = host_node(Op::While);
  /// The types of the loop's results.
  std::vector<Type> types_;
  /// The carried value and the axis of each symbol after the step.
  std::vector<std::pair<size_t, size_t>> varying_;
  Region region_;
  Index goes_on_;
};

}  // namespace

Index truth_of(const Value& condition) {
  if (condition.dtype() != DType::Bool ||
      !Builder::of(condition).facts().assume_equal(product(condition.shape()), 1))
    refuse("the condition must be one bool, not {}", type_of(condition));
  return size_from(condition, {0, 1});
}

Values branch_on(Builder& builder, const Index& condition, const Branch& if_true,
                 const Branch& if_false) {
  if (prove_at_most(1, condition)) return if_true();
  if (prove_at_most(condition, 0)) return if_false();
  return BranchBuilder(builder, if_true, if_false).finish(condition);
}

Values cond(const Value& condition, const Branch& if_true, const Branch& if_false) {
  return branch_on(Builder::of(condition), truth_of(condition), if_true, if_false);
}

Values loop(Builder& builder, const LoopBounds& bounds, const Values& initial,
            const LoopBody& body) {
  return LoopBuilder(builder, initial).finish(bounds, body);
}

Values while_loop(const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body, const Values& initial) {
  if (initial.empty()) refuse("a loop needs at least one value to carry");
  return loop(Builder::of(initial[0]), {.starts = truth_of(condition(initial))}, initial,
              [&](const Index&, const Values& carried) {
                Iteration step{body(carried)};
                if (step.carried.size() == carried.size())
                  step.goes_on = truth_of(condition(step.carried));
                return step;
              });
}

Values loop_over(Builder& builder, const Index& steps, const Values& initial,
                 const Values& sequences, const Advance& advance) {
  for (const Value& sequence : sequences) {
    if (sequence.rank() == 0 || !builder.facts().assume_equal(sequence.dim(0), steps))
      refuse("{} does not have {} steps", type_of(sequence), steps);
  }
  return loop(builder, {steps}, initial, [&](const Index& number, const Values& carried) {
    Values rows;
    for (const Value& sequence : sequences) {
      // A loop of no steps is still built, for the types of its stacks.
      Shape row = sequence.shape();
      row.erase(row.begin());
      rows.push_back(steps == 0 ? filled(sequence, row, 0) : at_position(sequence, 0, number));
    }
    Iteration step = advance(carried, rows);
    for (size_t i = 0; i < std::min(carried.size(), step.carried.size()); ++i)
      step.carried[i] = assuming_shape(step.carried[i], carried[i].shape());
    return step;
  });
}

Value assuming_shape(const Value& x, const Shape& shape) {
  SizeFacts& facts = Builder::of(x).facts();
  const auto may_equal = [&](const Index& a, const Index& b) { return facts.assume_equal(a, b); };
  if (!std::ranges::equal(x.shape(), shape, may_equal))
    refuse("{} was expected to have the shape {}", type_of(x), to_string(shape));
  // The reshape is for sizes that are assumed equal but are different expressions.
  return reshape(x, shape);
}

}  // namespace braze
