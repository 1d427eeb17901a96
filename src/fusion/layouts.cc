// A layout says which axis of a tensor is contiguous, and so which axis its writer and its readers
// can put their vector lanes on. A stage that finds its tensors laid out unlike each other has to
// transpose or gather, and the cost model prices that.
//
// The search is a dynamic program, which is exact on a tree of stages. A forward pass finds the
// least cycles to produce each tensor in each layout, and a backward pass then settles each tensor
// after all of its readers.

#include "fusion/layouts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "fusion/axes.h"
#include "fusion/group_cost.h"
#include "ir/interruption.h"
#include "target/dot_products.h"

namespace braze {
namespace {

using Order = std::vector<int>;

/// Bounds the search. A tensor seldom has more than two layouts worth trying.
constexpr size_t kMostLayouts = 4;

/// The row-major order of `rank` axes, with `axis` moved to `place`.
Order moved(int rank, int axis, int place) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + axis);
  order.insert(order.begin() + place, axis);
  return order;
}

std::vector<bool> find_free(const Dataflow& flow) {
  std::vector<bool> is_free(flow.tensors.size());
  for (const Stage& formula : flow.formulas)
    is_free[formula.buffer] = flow.tensors[formula.buffer].kind == Slot::Kind::Temporary;
  // Scatters and host ops address their tensors as row-major.
  for (const auto& [result, operands] : flow.awaited) {
    is_free[result] = false;
    for (const TensorId operand : operands) is_free[operand] = false;
  }
  return is_free;
}

/// Whether `subscript` moves both with the results of `fold` and with its terms.
bool slides(const Index& subscript, const Stage& fold) {
  const auto moves = [&](const Index& axis) { return mentions(subscript, axis); };
  return std::ranges::any_of(fold.axes, moves) && std::ranges::any_of(fold.reduced, moves);
}

/// Tensor cores read 16 bytes of the depth at a time, which a convolution has in its channels.
void put_channels_last(Dataflow& flow) {
  const std::vector<bool> is_free = find_free(flow);
  for (const Stage& formula : flow.formulas) {
    if (!formula.is_contraction() || formula.reduced.size() < 2) continue;
    const std::vector<Expr> reads = loads_of(formula.value);
    const Index& channel = formula.reduced[0];
    const auto is_channel = [&](const Index& e) {
      return mentions(e, channel) && !slides(e, formula);
    };
    const auto can_move = [&](const Expr& read) {
      return is_free[read->number] && std::ranges::count_if(read->indices, is_channel) == 1;
    };
    if (extent_of(channel) % 8 != 0 || !std::ranges::all_of(reads, can_move)) continue;
    for (const Expr& read : reads) {
      const Position& at = read->indices;
      const auto is_reduced = [&](int axis) {
        return std::ranges::any_of(formula.reduced, [&](auto& k) { return mentions(at[axis], k); });
      };
      Order order(at.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int axis) {
        return std::tuple(is_channel(at[axis]), is_reduced(axis), axis);
      });
      flow.tensors[read->number].order = order;
    }
  }
}

class LayoutSearch {
 public:
  LayoutSearch(Dataflow& flow, const Target& target)
      : flow_(flow), target_(target), is_free_(find_free(flow)), tensors_(flow.tensors.size()) {}

  void run() {
    for (const Stage& formula : flow_.formulas) fix_words(formula);
    for (const Stage& formula : flow_.formulas) offer_across_windows(formula);
    for (const Stage& formula : flow_.formulas) offer_as_read(formula);
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) apply_knob(id);
    for (const Stage& formula : flow_.formulas) link(formula);
    for (const Stage& formula : flow_.formulas) price(formula);
    for (auto formula = flow_.formulas.rbegin(); formula != flow_.formulas.rend(); ++formula)
      settle(formula->buffer);
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) lay_out(id);
  }

 private:
  struct Layout {
    Order order;
    /// The least cycles to produce the tensor so, and the layouts of its `inputs` that give them.
    double cycles = 0;
    std::vector<size_t> of_inputs = {};
  };

  struct Tensor {
    /// Row-major comes first, and so wins ties.
    std::vector<Layout> layouts = {{}};
    size_t chosen = 0;
    /// The tensors with several layouts that this one's stage reads.
    std::vector<TensorId> inputs;
    std::vector<const Stage*> readers;
    /// The cycles of this tensor's stage, by the layouts of its inputs and then its own.
    std::map<std::vector<size_t>, double> known_cycles;
  };

  void offer(TensorId id, const Order& order) {
    const Slot& slot = flow_.tensors[id];
    std::vector<Layout>& layouts = tensors_[id].layouts;
    const auto is_alike = [&](const Layout& other) {
      return contiguous_axis(slot, other.order) == contiguous_axis(slot, order);
    };
    if (is_free_[id] && layouts.size() < kMostLayouts && std::ranges::none_of(layouts, is_alike))
      layouts.push_back({order});
  }

  /// A dot instruction needs its left operand contiguous along the same axis as its weights.
  void fix_words(const Stage& formula) {
    if (!formula.is_contraction() || find_dot_instruction(formula.value, target_) == nullptr)
      return;
    const Expr& left = formula.value[0][0];
    const std::vector<Expr> right = loads_of(formula.value[1]);
    if (left->kind != ExprKind::Load || !is_free_[left->number] || right.size() != 1 ||
        right[0]->indices.empty())
      return;
    // Filters that are inputs are copied to panels, so their words are made in any order.
    const bool is_constant = flow_.tensors[right[0]->number].kind == Slot::Kind::Constant;
    if (!is_constant && formula.reduced.size() == 1) return;
    const auto id = static_cast<TensorId>(left->number);
    const int rank = static_cast<int>(left->indices.size());
    for (const Index& depth : formula.reduced) {
      const bool has_words =
          is_constant ? mentions(right[0]->indices.back(), depth) : depth == formula.reduced[0];
      for (int axis = 0; axis < rank && has_words; ++axis) {
        if (!mentions(left->indices[axis], depth)) continue;
        tensors_[id].layouts = {{moved(rank, axis, rank - 1)}};
        is_free_[id] = false;
        lay_out(id);
      }
    }
  }

  /// Windows can have their lanes on an axis that they do not slide along, such as the channels.
  /// The first axis is not tried, since a batch is often 1.
  void offer_across_windows(const Stage& formula) {
    for (const Expr& read : loads_of(formula.value)) {
      const Position& at = read->indices;
      const int rank = static_cast<int>(at.size());
      if (std::ranges::none_of(at, [&](const Index& e) { return slides(e, formula); })) continue;
      for (int axis = 1; axis < rank; ++axis) {
        if (!slides(at[axis], formula))
          offer(static_cast<TensorId>(read->number), moved(rank, axis, rank - 1));
      }
    }
  }

  /// A result can be contiguous along any axis that one of its inputs can be.
  void offer_as_read(const Stage& formula) {
    const std::vector<Expr> reads = loads_of(formula.value);
    const auto is_constant = [&](const Expr& read) {
      return flow_.tensors[read->number].kind == Slot::Kind::Constant;
    };
    // A plain product of two tensors copies them to panels, however they lie.
    const bool copies = formula.is_contraction() && formula.reduced.size() == 1 &&
                        std::ranges::none_of(reads, is_constant);
    if (!is_free_[formula.buffer] || copies) return;
    const int rank = static_cast<int>(formula.subscripts.size());
    for (const Expr& read : reads) {
      const Slot& source = flow_.tensors[read->number];
      if (is_constant(read)) continue;
      for (const Layout& layout : tensors_[read->number].layouts) {
        const int contiguous = contiguous_axis(source, layout.order);
        for (int axis = 0; contiguous >= 0 && axis < rank; ++axis) {
          if (!is_short_step(read->indices[contiguous], formula.subscripts[axis])) continue;
          // A product's rows stay together, so that they can be one loop.
          const bool is_last_row = formula.is_contraction() && axis == rank - 2;
          offer(formula.buffer,
                is_last_row ? moved(rank, rank - 1, 0) : moved(rank, axis, rank - 1));
        }
      }
    }
  }

  /// Whether the first step along `axis` moves `subscript` by so little that vectors can follow.
  static bool is_short_step(const Index& subscript, const Index& axis) {
    if (axis == 0 || !mentions(subscript, axis)) return false;
    const double step = estimate(substitute(subscript, {{name_of(axis), 1}})) - estimate(subscript);
    return step != 0 && std::abs(step) <= kLongestShuffledStride;
  }

  /// The knob is the contiguous axis, counted from 1. With 0, the search decides.
  void apply_knob(TensorId id) {
    std::vector<Layout>& layouts = tensors_[id].layouts;
    if (layouts.size() == 1) return;
    const auto number = [&](const Layout& layout) -> int64_t {
      return contiguous_axis(flow_.tensors[id], layout.order) + 1;
    };
    Knob knob{knob_name("layout", flow_.tensors[id].shape), 0, {0}};
    for (const Layout& layout : layouts) knob.choices.push_back(number(layout));
    std::ranges::sort(knob.choices);
    const auto chosen = std::ranges::find(layouts, target_.choose(knob), number);
    if (chosen == layouts.end()) return;
    layouts = {*chosen};
    lay_out(id);
  }

  void link(const Stage& formula) {
    std::vector<TensorId>& inputs = tensors_[formula.buffer].inputs;
    for (const Expr& read : loads_of(formula.value)) {
      const auto id = static_cast<TensorId>(read->number);
      if (tensors_[id].layouts.size() == 1 || std::ranges::count(inputs, id) > 0) continue;
      inputs.push_back(id);
      tensors_[id].readers.push_back(&formula);
    }
  }

  void lay_out(TensorId id) {
    flow_.tensors[id].order = tensors_[id].layouts[tensors_[id].chosen].order;
  }

  /// The cycles of `formula`, with its tensors in their `chosen` layouts.
  double stage_cycles(const Stage& formula) {
    Tensor& result = tensors_[formula.buffer];
    std::vector<size_t> key;
    key.reserve(result.inputs.size() + 1);
    for (const TensorId id : result.inputs) key.push_back(tensors_[id].chosen);
    key.push_back(result.chosen);
    const auto [entry, is_new] = result.known_cycles.try_emplace(std::move(key));
    if (!is_new) return entry->second;
    for (const TensorId id : result.inputs) lay_out(id);
    lay_out(formula.buffer);
    const Group alone = {grouped(stage_of(formula, flow_.tensors), flow_.tensors)};
    return entry->second = estimate_compute(alone, target_);
  }

  /// Tries the inputs in their own cheapest layouts, and then all in their first, their second...
  void price(const Stage& formula) {
    poll_interruption();
    Tensor& result = tensors_[formula.buffer];
    if (result.inputs.empty() && result.layouts.size() == 1) return;
    for (result.chosen = 0; result.chosen < result.layouts.size(); ++result.chosen) {
      Layout& layout = result.layouts[result.chosen];
      layout.cycles = INFINITY;
      for (size_t attempt = 0; attempt <= kMostLayouts; ++attempt) {
        std::vector<size_t> choices;
        double cycles = 0;
        for (const TensorId id : result.inputs) {
          Tensor& input = tensors_[id];
          const auto cheapest = std::ranges::min_element(input.layouts, {}, &Layout::cycles);
          input.chosen =
              attempt < input.layouts.size() ? attempt : cheapest - input.layouts.begin();
          choices.push_back(input.chosen);
          cycles += input.layouts[input.chosen].cycles / static_cast<double>(input.readers.size());
        }
        cycles += stage_cycles(formula);
        if (cycles < layout.cycles || attempt == 0) layout = {layout.order, cycles, choices};
      }
    }
    result.chosen = 0;
  }

  /// Chooses the layout of `id`, and presumes for its inputs the layouts that suit that one best.
  void settle(TensorId id) {
    Tensor& tensor = tensors_[id];
    std::vector<double> totals;
    for (tensor.chosen = 0; tensor.chosen < tensor.layouts.size(); ++tensor.chosen) {
      totals.push_back(tensor.layouts[tensor.chosen].cycles);
      for (const Stage* reader : tensor.readers) totals.back() += stage_cycles(*reader);
    }
    tensor.chosen = std::ranges::min_element(totals) - totals.begin();
    for (size_t i = 0; i < tensor.inputs.size(); ++i)
      tensors_[tensor.inputs[i]].chosen = tensor.layouts[tensor.chosen].of_inputs[i];
  }

  Dataflow& flow_;
  const Target& target_;
  std::vector<bool> is_free_;
  std::vector<Tensor> tensors_;
};

}  // namespace

int contiguous_axis(const Slot& slot, const Order& order) {
  for (int i = static_cast<int>(slot.shape.size()); i-- > 0;) {
    const int axis = order.empty() ? i : order[i];
    if (slot.shape[axis] != 1) return axis;
  }
  return -1;
}

Index offset_in(const Slot& slot, const Position& position) {
  if (slot.order.empty()) return flatten(position, slot.shape);
  Position subscripts;
  Shape shape;
  for (const int axis : slot.order) {
    subscripts.push_back(position[axis]);
    shape.push_back(slot.shape[axis]);
  }
  return flatten(subscripts, shape);
}

Stage with_flat_offsets(Stage formula, const std::vector<Slot>& tensors) {
  formula.subscripts = {offset_in(tensors[formula.buffer], formula.subscripts)};
  formula.value = Rewriter([&](const Expr& e) {
    if (e->kind != ExprKind::Load) return e;
    ExprNode node = *e;
    node.indices = {offset_in(tensors[e->number], e->indices)};
    return Expr(std::move(node));
  })(formula.value);
  return formula;
}

Stage stage_of(Stage formula, const std::vector<Slot>& tensors) {
  return simplify_axes(with_flat_offsets(std::move(formula), tensors));
}

void assign_layouts(Dataflow& flow, const Target& target) {
  // A GPU's kernels transpose through shared memory, and its library takes only plain matrices.
  if (target.is_gpu()) {
    put_channels_last(flow);
  } else {
    LayoutSearch(flow, target).run();
  }
  for (const Stage& formula : flow.formulas) {
    poll_interruption();
    flow.stages.push_back(stage_of(formula, flow.tensors));
  }
}

}  // namespace braze
