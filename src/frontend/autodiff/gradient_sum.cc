#include "frontend/autodiff/gradient_sum.h"

#include <algorithm>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/movement.h"

namespace braze {
namespace {

/// Pieces along one axis, in order, that provably do not overlap.
class Layer {
 public:
  Layer(Shape whole, int axis) : whole_(std::move(whole)), axis_(axis) {}

  bool try_add(const Value& value, const Gradient::Piece& piece) {
    if (piece.axis != axis_ || piece.whole != whole_) return false;
    const Run run{value, piece.start, piece.start + value.dim(axis_)};
    const auto next = std::ranges::find_if(
        runs_, [&](const Run& other) { return !prove_at_most(other.end, run.start); });
    if (next == runs_.end() || prove_at_most(run.end, next->start)) {
      runs_.insert(next, run);
      return true;
    }
    if (next->start != run.start || next->end != run.end) return false;
    next->value = next->value + value;
    return true;
  }

  [[nodiscard]] Value joined() const {
    std::vector<Value> parts;
    Index reached;
    const auto add_zeros_until = [&](const Index& position) {
      Shape gap = whole_;
      gap[axis_] = position - reached;
      if (gap[axis_] != 0) parts.push_back(filled(runs_[0].value, gap, 0));
    };
    for (const Run& run : runs_) {
      add_zeros_until(run.start);
      parts.push_back(run.value);
      reached = run.end;
    }
    add_zeros_until(whole_[axis_]);
    return concat(parts, axis_);
  }

 private:
  struct Run {
    Value value;
    Index start;
    Index end;
  };

  Shape whole_;
  int axis_;
  std::vector<Run> runs_;
};

/// Applies the terms' conditions, and returns one that holds wherever any of them does.
std::optional<Value> join_conditions(std::vector<Gradient>& terms) {
  if (terms.size() == 1) return terms[0].condition;
  std::optional<Value> any = terms[0].condition;
  for (Gradient& term : terms) {
    term.value = masked(term.value, term.condition);
    any = any && term.condition ? std::optional(*any | *term.condition) : std::nullopt;
  }
  return any;
}

}  // namespace

Value masked(const Value& value, const std::optional<Value>& mask) {
  return mask ? where(*mask, value, 0) : value;
}

Gradient sum_of(std::vector<Gradient> terms, const Shape& shape) {
  const std::optional<Value> condition = join_conditions(terms);
  std::vector<Gradient> wholes;
  std::vector<Layer> layers;
  for (const Gradient& term : terms) {
    if (!term.piece) {
      wholes.push_back(term);
      continue;
    }
    const auto takes_it = [&](Layer& layer) { return layer.try_add(term.value, *term.piece); };
    if (std::ranges::none_of(layers, takes_it))
      takes_it(layers.emplace_back(term.piece->whole, term.piece->axis));
  }
  for (const Layer& layer : layers) wholes.emplace_back(reshape(layer.joined(), shape));

  const Builder& builder = Builder::of(wholes[0].value);
  Gradient sum = wholes[0];
  for (const Gradient& term : std::span(wholes).subspan(1)) {
    if (!sum.mask || !term.mask) {
      sum = masked(sum.value, sum.mask) + masked(term.value, term.mask);
    } else if (builder.id(*sum.mask) == builder.id(*term.mask)) {
      sum.value = sum.value + term.value;
    } else {
      sum = {masked(sum.value, sum.mask) + masked(term.value, term.mask), *sum.mask | *term.mask};
    }
  }
  sum.condition = condition;
  return sum;
}

}  // namespace braze
