// A link keeps the subscripts of the whole tensors, and only runs over fewer rows. A Band tensor
// has shorter strides than the whole would, and the host passes it as a pointer to where row 0
// would be.

#include "fusion/chain_writer.h"

#include <algorithm>
#include <utility>

#include "fusion/layouts.h"

namespace braze {
namespace {

class ChainWriter {
 public:
  ChainWriter(const ChainPlan& plan, const Dataflow& flow)
      : plan_(plan), flow_(flow), chain_{{{}, plan.first, plan.end, {}}, {}} {
    for (const GroupCut& cut : plan.rows) {
      for (const auto& [stage, along] : cut.stages) formulas_.emplace(stage, flow.formulas[stage]);
    }
    for (const ChainPlan::Band& band : plan.bands) {
      const Slot& whole = flow.tensors[flow.formulas[band.stage].buffer];
      bands_.emplace(band.stage, Band{whole.shape, whole.shape, Position(whole.shape.size())});
    }
    cut_into_tasks();
  }

  bool write(Dataflow& flow, Grouping& grouping) && {
    std::map<TensorId, Slot> wholes;
    for (const auto& [stage, band] : bands_) {
      const TensorId id = flow.formulas[stage].buffer;
      wholes.emplace(id, flow.tensors[id]);
      flow.tensors[id].shape = band.shape_in_links;
    }
    std::map<int, Stage> replaced;
    for (const auto& [stage, formula] : formulas_)
      replaced.emplace(stage, std::exchange(flow.stages[stage], stage_of(formula, flow.tensors)));
    for (const auto& [id, whole] : wholes) flow.tensors[id] = whole;

    std::vector<Group> links;
    for (const GroupCut& cut : plan_.rows) {
      std::vector<int> stages;
      stages.reserve(cut.stages.size());
      for (const auto& [stage, along] : cut.stages) stages.push_back(stage);
      if (auto link = group_together(flow, stages, true);
          link && fits_as_before(*link, grouping.groups[plan_.first + links.size()])) {
        links.push_back(*std::move(link));
        continue;
      }
      for (auto& [stage, whole] : replaced) flow.stages[stage] = std::move(whole);
      return false;
    }
    std::ranges::move(links, grouping.groups.begin() + static_cast<int>(plan_.first));
    for (const auto& [stage, band] : bands_) {
      Slot& slot = flow.tensors[flow.formulas[stage].buffer];
      slot.kind = Slot::Kind::Band;
      slot.shape = band.shape;
      slot.origin = offset_in(slot, band.origin);
    }
    grouping.chains.push_back(std::move(chain_));
    return true;
  }

 private:
  struct Band {
    /// The room for it, in the chain's definitions and in the links' own symbols.
    Shape shape;
    Shape shape_in_links;
    Position origin;
  };

  /// Whether each stage that had only the axes which all of its group has, still has only those.
  static bool fits_as_before(const Group& link, const Group& group) {
    return std::ranges::equal(link, group,
                              [&](const GroupedStage& now, const GroupedStage& before) {
                                return (now.axes.size() == common_axes(link).size()) ==
                                       (before.axes.size() == common_axes(group).size());
                              });
  }

  Index define(std::string_view name, const Index& value) {
    if (value.constant()) return value;
    Interval range = interval_of(value);
    range.min = std::max<int64_t>(range.min, 0);
    const Index defined = symbol(fmt::format("${}{}", name, plan_.first), range);
    chain_.definitions.push_back({defined, value});
    return defined;
  }

  /// A task takes as many rows as fit its budget, and several images if whole ones do. There are
  /// then more bands, if that shares them evenly among the threads and leaves them thick enough.
  /// If over a quarter of the threads would still have no task, there is only one.
  void cut_into_tasks() {
    const Index threads = thread_count();
    const Index steps = define("steps", step_count(plan_.rows));
    const Index bytes = define("step_bytes", plan_.step_bytes);
    const Index fitting = define("fitting", max(plan_.budget / bytes, plan_.least_steps));
    const auto in_rounds = [&](const Index& tasks) { return ceil_div(tasks, threads) * threads; };
    Index batches = 1;
    if (!plan_.batch.empty()) {
      const Index images = step_count(plan_.batch);
      const Index together = define("together", max(fitting / max(steps, 1), 1));
      const Index worthwhile =
          define("worthwhile", images / max(plan_.least_bytes / bytes / max(steps, 1), 1));
      const Index needed = define("needed_batches", ceil_div(images, together));
      batches = define("most_batches", max(min(in_rounds(needed), worthwhile), needed));
    }
    const Index needed = define("needed", ceil_div(steps, fitting));
    const Index few = define("few", max(min(batches, 4 * threads), 1));
    const Index even = ceil_div(in_rounds(few * needed), few);
    const Index thickest = steps / max(plan_.least_bytes / bytes, plan_.least_steps);
    const Index bands = define("most_bands", max(min(even, thickest), needed));
    const Index is_cut = define("is_cut", min(max(4 * batches * bands - 3 * threads + 1, 0), 1));
    const auto if_cut = [&](std::string_view name, const Index& pieces) {
      return define(name, min(pieces, max(pieces * is_cut, 1)));
    };
    if (!plan_.batch.empty())
      cut(plan_.batch, "batch", step_count(plan_.batch), if_cut("batches", batches));
    cut(plan_.rows, "band", steps, if_cut("bands", bands));
  }

  /// Cuts `steps` into `pieces` of nearly equal size, and restricts each stage to its part of one.
  void cut(const std::vector<GroupCut>& cuts, const std::string& name, const Index& steps,
           const Index& pieces) {
    const Index piece = chain_.bands.emplace_back(variable("$" + name, pieces));
    const Index begin = piece * steps / pieces;
    const Index end = (piece + 1) * steps / pieces;
    const Index most = define(name + "_steps", ceil_div(steps, max(pieces, 1)));
    for (const GroupCut& cut : cuts) {
      const auto& [scale, before, after] = cut.reach;
      const Index first = max(scale * begin - before, 0);
      const Index room = min(scale * most + before + after, cut.extent);
      const bool has_rows = prove_at_most(scale * (step_count(cuts) - 1) + 1 - before, cut.extent);
      const auto own = [&](std::string_view what, const Index& value, const Index& bound,
                           int64_t least) {
        const std::string own_name = fmt::format("${}_{}{}", name, what, &cut - cuts.data());
        chain_.sizes.emplace(own_name, BandSize{value, bound});
        const int64_t greatest = interval_of(bound).max;
        return greatest == least ? least : symbol(own_name, {least, greatest});
      };
      const Index own_first = own("first", first, max(scale * (step_count(cuts) - 1), 0), 0);
      const Index own_count = own("count", max(min(scale * end + after, cut.extent) - first, 0),
                                  room, has_rows ? 1 : 0);
      const Index own_room = room.constant() ? room : own("room", room, room, 0);

      for (const auto& [stage, along] : cut.stages) {
        const auto [axis, unit] = along;
        restrict(formulas_.at(stage), flow_.formulas[stage].subscripts[axis], own_first * unit,
                 own_count * unit);
        const auto band = bands_.find(stage);
        if (band == bands_.end()) continue;
        band->second.shape[axis] = room * unit;
        band->second.shape_in_links[axis] = own_room * unit;
        band->second.origin[axis] = first * unit;
      }
    }
  }

  static void restrict(Stage& formula, const Index& row, const Index& first, const Index& count) {
    const Index within = count == 1 ? 0 : variable(name_of(row), count);
    formula = substitute(formula, {{name_of(row), first + within}});
  }

  const ChainPlan& plan_;
  const Dataflow& flow_;
  ChainOfGroups chain_;
  /// Both by stage.
  std::map<int, Stage> formulas_;
  std::map<int, Band> bands_;
};

}  // namespace

bool write_chain(const ChainPlan& plan, Dataflow& flow, Grouping& grouping) {
  return ChainWriter(plan, flow).write(flow, grouping);
}

}  // namespace braze
