#include "fusion/directions.h"

#include <algorithm>
#include <map>
#include <utility>

#include "fusion/back_to_back.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// Some closers that sum the same way, and the stages that they are to have copies of.
struct Direction {
  Stages closers;
  Stages copied;
};

class DirectionSearch {
 public:
  DirectionSearch(const Dataflow& flow, const Target& target)
      : flow_(flow), target_(target), uses_(find_uses(flow)), finder_(flow, uses_) {}

  [[nodiscard]] std::vector<Direction> run() const {
    std::vector<Direction> found;
    Stages settled;
    for (int closer = 0; closer < std::ssize(flow_.stages); ++closer) {
      poll_interruption();
      if (settled.contains(closer) || uses_.producer[flow_.stages[closer].buffer] != closer)
        continue;
      for (const int side : {0, 1}) {
        auto middle = finder_.middle_of(closer, side);
        if (!middle) continue;
        for (const int other : finder_.readers_of(*middle).closers) finder_.extend(*middle, other);
        const Readers readers = finder_.readers_of(*middle);
        if (!is_closed(*middle, readers)) continue;
        if (auto direction = direction_of(closer, side, readers)) {
          found.push_back(*std::move(direction));
          settled.insert(readers.closers.begin(), readers.closers.end());
          break;
        }
      }
    }
    return found;
  }

 private:
  /// Whether the middle leads only to several products.
  [[nodiscard]] bool is_closed(const Middle& middle, const Readers& readers) const {
    if (readers.closers.size() < 2) return false;
    const Stages inside = finder_.between(middle.openers, readers.closers);
    return std::ranges::includes(inside, readers.maps) &&
           std::ranges::includes(inside, readers.others) &&
           std::ranges::all_of(readers.maps, [&](int stage) {
             return flow_.tensors[flow_.stages[stage].buffer].kind == Slot::Kind::Temporary;
           });
  }

  /// The direction of `closer`, if some of the `readers` go another way. A direction with folds of
  /// its own has to keep the original stages, since those folds read them.
  [[nodiscard]] std::optional<Direction> direction_of(int closer, int side,
                                                      const Readers& readers) const {
    Middle middle = finder_.middle_of(closer, side).value();
    const auto add_generators = [&](Middle& to) {
      to.stages.merge(finder_.generators_for(to.stages, to.elements, readers.maps));
    };
    add_generators(middle);
    Stages closers = {closer};
    for (const int other : readers.closers) {
      Middle wider = middle;
      finder_.extend(wider, other);
      add_generators(wider);
      Stages more = closers;
      if (!more.insert(other).second || !can_fuse(wider.stages, more)) continue;
      middle = std::move(wider);
      closers = std::move(more);
    }
    if (closers == readers.closers || !can_fuse(middle.stages, closers)) return std::nullopt;
    for (const int fold : readers.others) {
      Stages with_fold = middle.stages;
      with_fold.insert(fold);
      if (can_fuse(with_fold, closers)) return std::nullopt;
    }
    return Direction{closers, middle.stages};
  }

  [[nodiscard]] bool can_fuse(Stages stages, const Stages& closers) const {
    stages.insert(closers.begin(), closers.end());
    const auto is_stored = [&](TensorId tensor) {
      const Stage& stage = flow_.stages[uses_.producer[tensor]];
      return closers.contains(uses_.producer[tensor]) ||
             (stage.combiner && !stage.is_contraction());
    };
    return std::holds_alternative<Group>(
        group_back_to_back(flow_, stages, closers, is_stored, target_));
  }

  const Dataflow& flow_;
  const Target& target_;
  Uses uses_;
  MiddleFinder finder_;
};

using Renumbering = std::map<int64_t, TensorId>;

Stage reading_copies(Stage stage, const Renumbering& copies) {
  stage.value = Rewriter([&](const Expr& e) {
    if (e->kind != ExprKind::Load || !copies.contains(e->number)) return e;
    ExprNode node = *e;
    node.number = copies.at(e->number);
    return Expr(std::move(node));
  })(stage.value);
  return stage;
}

Stage copy_of(const Stage& stage, const Renumbering& copies) {
  const TensorId result = copies.at(stage.buffer);
  Substitution names;
  for (const Index& axis : stage.all_axes()) {
    names.emplace(name_of(axis),
                  variable(fmt::format("{}c{}", name_of(axis), result), extent_of(axis)));
  }
  Stage copy = substitute(reading_copies(stage, copies), names);
  copy.buffer = result;
  return copy;
}

}  // namespace

void separate_directions(Dataflow& flow, const Target& target) {
  if (target.is_gpu()) return;
  const std::vector<Direction> directions = DirectionSearch(flow, target).run();
  if (directions.empty()) return;
  std::vector<Renumbering> copies(directions.size());
  std::multimap<int, const Renumbering*> copied;
  for (size_t i = 0; i < directions.size(); ++i) {
    for (const int stage : directions[i].copied) {
      copies[i].emplace(flow.stages[stage].buffer, flow.tensors.size());
      flow.tensors.push_back(Slot(flow.tensors[flow.stages[stage].buffer]));
      copied.emplace(stage, &copies[i]);
    }
    for (const int closer : directions[i].closers) {
      flow.formulas[closer] = reading_copies(flow.formulas[closer], copies[i]);
      flow.stages[closer] = reading_copies(flow.stages[closer], copies[i]);
    }
  }

  // Each copy follows its original.
  const auto formulas = std::exchange(flow.formulas, {});
  const auto stages = std::exchange(flow.stages, {});
  const auto nodes = std::exchange(flow.nodes, {});
  const auto epochs = std::exchange(flow.epochs, {});
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    const auto add = [&](Stage formula, Stage flat) {
      flow.formulas.push_back(std::move(formula));
      flow.stages.push_back(std::move(flat));
      flow.nodes.push_back(nodes[stage]);
      flow.epochs.push_back(epochs[stage]);
    };
    add(formulas[stage], stages[stage]);
    for (auto [at, end] = copied.equal_range(stage); at != end; ++at)
      add(copy_of(formulas[stage], *at->second), copy_of(stages[stage], *at->second));
  }
}

}  // namespace braze
