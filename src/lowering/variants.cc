#include "lowering/variants.h"

#include <algorithm>
#include <utility>

#include "ir/diagnostics.h"
#include "ir/kernel/back_to_back.h"
#include "lowering/cpu/products.h"
#include "lowering/cpu/sketches.h"
#include "lowering/gpu/sketches.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

using Draw = std::function<void(Sketch&)>;

Variant draw_variant(const std::string& suffix, const Kernel& kernel, const Target& target,
                     const Settings& settings, const Draw& draw) {
  Sketch sketch(kernel, target, settings);
  draw(sketch);
  return std::move(sketch).finish(suffix);
}

void sketch_untiled(Sketch& sketch) {
  if (!cpu::sketch_in_order(sketch) && !cpu::sketch_stencil(sketch)) cpu::sketch_sweeps(sketch);
}

/// `rank` counts from 1.
void sketch_tile_of_rank(Sketch& sketch, int rank) {
  // A tile that is estimated at more than this many times the best is not worth trying.
  constexpr double kViable = 3;
  const std::vector<TilePlan> tiles =
      tile_plans(sketch.kernel().outer, sketch.describe_all(), sketch.lanes(), sketch.target());
  if (rank > std::ssize(tiles) || tiles[rank - 1].cycles > kViable * tiles[0].cycles)
    refuse("knob tile cannot be {}", rank);
  const TilePlan& tile = tiles[rank - 1];
  const auto shape = cpu::find_product_shape(sketch.kernel(), tile);
  if (!shape) return cpu::sketch_tile(sketch, tile);
  (shape->rows.empty() ? cpu::sketch_few_rows : cpu::sketch_many_rows)(sketch, tile);
}

/// Collects the designs of one kernel.
class Designer {
 public:
  Designer(const Kernel& kernel, const Target& target) : kernel_(kernel), target_(target) {}

  std::vector<Design> run() && {
    if (target_.is_gpu()) {
      design_for_gpu();
    } else if (const auto form = find_back_to_back(kernel_.stages)) {
      design_back_to_back(*form);
    } else if (cpu::is_product_of_blocks(kernel_)) {
      add("", cpu::sketch_blocks);
    } else {
      design_for_cpu();
    }
    return std::move(designs_);
  }

 private:
  void add(const std::string& suffix, const Draw& draw) {
    designs_.push_back(
        {suffix, [=, &kernel = kernel_, &target = target_](const Settings& settings) {
           return draw_variant(suffix, kernel, target, settings, draw);
         }});
  }

  /// Adds a design for the sizes at which `axis` is no longer than `most`.
  void add_limited(const std::string& suffix, const Index& axis, int64_t most, const Draw& draw) {
    const Step limit = step_on(kernel_, axis, Limit{name_of(axis), most});
    const Substitution shorter = {
        {name_of(axis), variable(name_of(axis), min(extent_of(axis), most))}};
    Kernel kernel = kernel_;
    kernel.outer = substitute_axes(kernel.outer, shorter);
    for (Stage& stage : kernel.stages) stage = substitute(stage, shorter);
    designs_.push_back({suffix, [=, &target = target_](const Settings& settings) {
                          Variant variant = draw_variant(suffix, kernel, target, settings, draw);
                          variant.schedule.insert(variant.schedule.begin(), limit);
                          return variant;
                        }});
  }

  void design_back_to_back(const BackToBack& form) {
    const auto query = find_row_axis(kernel_.stages, kernel_.outer);
    if (!query ||
        (extent_of(*query).constant() && prove_at_most(extent_of(*query), kMostSharingQueries - 1)))
      return add("", cpu::sketch_few_queries);
    // Decoding has few queries, and always a softmax.
    if (form.online || !form.takes_one_pass())
      add_limited("_few", *query, kFewQueries, cpu::sketch_few_queries);
    add("", [=](Sketch& sketch) { cpu::sketch_back_to_back(sketch, *query); });
  }

  /// Whether `axis` may have at most `length` steps. A link of a chain does not count, since a
  /// short one loses little, unless it would copy a whole operand to panels.
  [[nodiscard]] bool may_be_short(const Index& axis, int64_t length) const {
    return (kernel_.sizes.empty() || multiplies_by_an_input()) &&
           !prove_at_most(length + 1, extent_of(axis));
  }

  [[nodiscard]] bool multiplies_by_an_input() const {
    return std::ranges::any_of(kernel_.stages, [&](const Stage& stage) {
      return stage.is_contraction() && std::ranges::none_of(loads_of(stage.value), [&](auto& read) {
               return kernel_.buffers[read->number].storage == Storage::Constant;
             });
    });
  }

  [[nodiscard]] bool has_long_columns() const {
    const auto is_special = [](const Stage& stage) {
      return stage.has_own_order() || stage.is_contraction();
    };
    const auto is_long = [](const Stage& stage) { return !is_small_window(stage.reduced); };
    return std::ranges::none_of(kernel_.stages, is_special) &&
           std::ranges::any_of(kernel_.stages, is_long);
  }

  /// `usual`, unless the knob "tile" asks for the register tile that the cost model ranks so, or
  /// for none. That moves the lanes to another axis, and may change the algorithm and the weights'
  /// layout.
  [[nodiscard]] Draw or_another_tile(const Draw& usual) const {
    if (!has_tiles_) return usual;
    return [usual](Sketch& sketch) {
      constexpr int kNone = 9;
      const int rank = sketch.choose("tile", 0, {0, 1, 2, 3, kNone});
      if (rank == 0) return usual(sketch);
      rank == kNone ? sketch_untiled(sketch) : sketch_tile_of_rank(sketch, rank);
    };
  }

  void design_for_cpu() {
    const Sketch plain(kernel_, target_);
    const std::vector<Sweep> sweeps = plain.describe_all();
    const VectorPlan plan = plan_vectors(kernel_.outer, sweeps, plain.lanes(), target_.machine);
    const auto tile = plan_tile(kernel_.outer, sweeps, plain.lanes(), target_);
    has_tiles_ = tile && !kernel_.stages[0].has_own_order();
    if (const auto words = cpu::plan_dot_products(kernel_, tile, target_))
      return design_product(cpu::find_product_shape(kernel_, *words).value(), *words);
    if (tile && has_tiles_) {
      const auto shape = cpu::find_product_shape(kernel_, *tile);
      // `sketch_few_rows` can put its lanes along the depth too.
      const bool has_few_rows = shape && shape->rows.size() <= 1 &&
                                prove_at_most(product(extents_of(shape->rows)), cpu::kFewRows);
      if (has_few_rows || tile->cycles < plan.cycles) {
        if (shape) return design_product(*shape, *tile);
        return add("", or_another_tile([=](Sketch& sketch) { cpu::sketch_tile(sketch, *tile); }));
      }
    }
    // Up to this many columns would leave most lanes idle, so the lanes then run down the columns.
    constexpr int64_t kFewColumns = 3;
    if (plan.outer_axis && !extent_of(*plan.outer_axis).constant() &&
        may_be_short(*plan.outer_axis, kFewColumns) && has_long_columns())
      add_limited("_few", *plan.outer_axis, kFewColumns, cpu::sketch_sweeps);
    add("", or_another_tile(sketch_untiled));
  }

  void design_product(const cpu::ProductShape& shape, const TilePlan& tile) {
    // Up to this depth a sum needs no chunks, and its epilogue overlaps with the next tile's sum.
    constexpr int64_t kShallow = 512;
    const Draw few_rows =
        or_another_tile([=](Sketch& sketch) { cpu::sketch_few_rows(sketch, tile); });
    const Draw many_rows =
        or_another_tile([=](Sketch& sketch) { cpu::sketch_many_rows(sketch, tile); });
    if (shape.rows.empty()) return add("", few_rows);
    if (shape.rows.size() == 1 && may_be_short(shape.rows[0], cpu::kFewRows))
      add_limited("_few", shape.rows[0], cpu::kFewRows, few_rows);
    if (shape.depth.size() == 1 && !extent_of(shape.depth[0]).constant())
      add_limited("_shallow", shape.depth[0], kShallow, many_rows);
    add("", many_rows);
  }

  void design_for_gpu() {
    // The two variants have one schedule, and differ only in the width of their indices.
    const auto in_both_widths = [&](const Draw& draw) {
      add("_narrow", draw);
      add("_general", draw);
    };
    // Tiles are long to compile, so one variant serves all that is not aligned.
    const auto aligned_or_not = [&](const auto draw) {
      add("_aligned", [=](Sketch& sketch) { draw(sketch, {true, std::nullopt}); });
      add("_general", [=](Sketch& sketch) { draw(sketch, {false, std::nullopt}); });
    };
    if (find_back_to_back(kernel_.stages)) return aligned_or_not(gpu::sketch_attention);
    if (gpu::sums_rows_and_columns(kernel_)) return aligned_or_not(gpu::sketch_rows_and_columns);
    if (Sketch sketch(kernel_, target_); gpu::sketch_tensor_product(sketch, {false, std::nullopt}))
      return aligned_or_not(gpu::sketch_tensor_product);
    for (const auto draw : {gpu::sketch_contraction, gpu::sketch_scatter}) {
      if (Sketch sketch(kernel_, target_); draw(sketch)) return in_both_widths(draw);
    }

    // Scalar variants serve unaligned sizes. If only a pointer can be unaligned, which is rare, the
    // general variant is enough.
    const Precondition assumed = add_gpu_family("_aligned", true);
    if (!assumed.is_aligned || !simplify_guard(assumed.sizes).empty())
      add_gpu_family("_scalar", false);
    add_gpu_case("_general", {false, std::nullopt});
  }

  /// Adds a design for each bucket of row lengths, and one for rows of any length. Returns the
  /// precondition of that last design.
  Precondition add_gpu_family(const std::string& name, bool is_aligned) {
    for (const int64_t longest : kernel_.stages[0].is_scan() ? gpu::scan_buckets(kernel_)
                                                             : gpu::row_buckets(kernel_, target_))
      add_gpu_case(fmt::format("{}_{}", name, longest), {is_aligned, longest});
    return add_gpu_case(name, {is_aligned, std::nullopt});
  }

  Precondition add_gpu_case(const std::string& suffix, const gpu::Case& which) {
    const auto draw = [which](Sketch& sketch) {
      (sketch.kernel().stages[0].is_scan() ? gpu::sketch_scan : gpu::sketch_sweeps)(sketch, which);
    };
    Sketch sketch(kernel_, target_);
    draw(sketch);
    if (sketch.nest().precondition.is_aligned == which.is_aligned) add(suffix, draw);
    return sketch.nest().precondition;
  }

  const Kernel& kernel_;
  const Target& target_;
  std::vector<Design> designs_;
  bool has_tiles_ = false;
};

}  // namespace

std::vector<Design> designs_for(const Kernel& kernel, const Target& target) {
  return Designer(kernel, target).run();
}

std::vector<Variant> reachable(const Kernel& kernel, std::vector<Variant> variants) {
  bool has_narrow = false;
  const auto general = std::ranges::find_if(variants, [&](const Variant& variant) {
    const Nest nest = replay(kernel, variant.schedule);
    const bool assumes =
        nest.precondition.is_aligned || !simplify_guard(nest.precondition.sizes).empty();
    // On a GPU, the first schedule that assumes nothing gets 32-bit indices, so only the second
    // serves every size.
    return !assumes && (!nest.team || std::exchange(has_narrow, true));
  });
  if (general != variants.end()) variants.erase(general + 1, variants.end());
  return variants;
}

Step step_on(const Kernel& kernel, const Index& axis, const Action& action) {
  const auto stage =
      std::ranges::find_if(kernel.stages, [&](auto& s) { return contains(s.all_axes(), axis); });
  return {kernel.buffers[stage->buffer].name, action};
}

}  // namespace braze
