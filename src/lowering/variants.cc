#include <algorithm>

#include "ir/attention.h"
#include "lowering/cpu/products.h"
#include "lowering/gpu/sketches.h"
#include "lowering/passes.h"

namespace braze {
namespace {

std::vector<Variant> gpu_variants(const Kernel& kernel, const Target& target) {
  // These differ only in the width of their indices.
  const auto in_both_widths = [](const Schedule& schedule) {
    return std::vector<Variant>{{"_narrow", schedule}, {"_general", schedule}};
  };
  if (Sketch sketch(kernel, target); is_attention(kernel)) {
    gpu::sketch_attention(sketch, find_query_axis(kernel.stages, kernel.outer).value());
    return in_both_widths(std::move(sketch).finish());
  }
  if (Sketch sketch(kernel, target); gpu::sketch_contraction(sketch) || gpu::sketch_scatter(sketch))
    return in_both_widths(std::move(sketch).finish());

  const bool is_scan = kernel.stages[0].is_scan;
  std::vector<Variant> variants;
  const auto add = [&](const std::string& name, const gpu::Case& which) {
    Sketch sketch(kernel, target);
    (is_scan ? gpu::sketch_scan : gpu::sketch_sweeps)(sketch, which);
    Precondition assumed = sketch.nest().precondition;
    const std::string bucket = which.longest_row ? fmt::format("_{}", *which.longest_row) : "";
    if (assumed.is_aligned == which.is_aligned)
      variants.push_back({name + bucket, std::move(sketch).finish()});
    return assumed;
  };
  const std::vector<int64_t> buckets =
      is_scan ? gpu::scan_buckets(kernel) : gpu::row_buckets(kernel, target);
  const auto add_family = [&](const std::string& name, bool is_aligned) {
    for (const int64_t longest : buckets) add(name, {is_aligned, longest});
    return add(name, {is_aligned, std::nullopt});
  };
  // An unaligned pointer is rare, so that case alone is left to the general variant.
  const Precondition assumed = add_family("_aligned", true);
  if (!assumed.is_aligned || !simplify_guard(assumed.sizes).empty()) add_family("_scalar", false);
  add("_general", {false, std::nullopt});
  return variants;
}

Schedule schedule_of(const Kernel& kernel, const Target& target,
                     const std::function<void(Sketch&)>& draw) {
  Sketch sketch(kernel, target);
  draw(sketch);
  return std::move(sketch).finish();
}

/// The schedule that `draw` gives `kernel` when `axis` is no longer than `most`.
Schedule limited(Kernel kernel, const Target& target, const Index& axis, int64_t most,
                 const std::function<void(Sketch&)>& draw) {
  const auto stage =
      std::ranges::find_if(kernel.stages, [&](auto& s) { return contains(s.all_axes(), axis); });
  const Step limit{kernel.buffers[stage->buffer].name, Limit{name_of(axis), most}};
  const Substitution shorter = {
      {name_of(axis), variable(name_of(axis), min(extent_of(axis), most))}};
  kernel.outer = substitute_axes(kernel.outer, shorter);
  for (Stage& stage : kernel.stages) stage = substitute(stage, shorter);
  Schedule schedule = schedule_of(kernel, target, draw);
  schedule.insert(schedule.begin(), limit);
  return schedule;
}

std::vector<Variant> attention_variants(const Kernel& kernel, const Target& target) {
  // So few queries would leave most lanes idle, and one row of scores is little to keep.
  constexpr int64_t kFewQueries = 3;
  const auto query = find_query_axis(kernel.stages, kernel.outer);
  if (!query) return {{"", schedule_of(kernel, target, cpu::sketch_sweeps)}};
  return {{"_few", limited(kernel, target, *query, kFewQueries, cpu::sketch_sweeps)},
          {"", schedule_of(kernel, target,
                           [&](Sketch& sketch) { cpu::sketch_attention(sketch, *query); })}};
}

std::vector<Variant> product_variants(const Kernel& kernel, const cpu::ProductShape& shape,
                                      const Target& target) {
  // Up to this depth a sum needs no chunks, and its epilogue overlaps with the next tile's sum.
  constexpr int64_t kShallow = 512;
  if (shape.rows.empty()) return {{"", schedule_of(kernel, target, cpu::sketch_few_rows)}};
  std::vector<Variant> variants;
  if (const int few = cpu::few_rows(target);
      shape.rows.size() == 1 && !prove_at_most(few + 1, extent_of(shape.rows[0])))
    variants.push_back({"_few", limited(kernel, target, shape.rows[0], few, cpu::sketch_few_rows)});
  if (shape.depth.size() == 1 && !extent_of(shape.depth[0]).constant())
    variants.push_back(
        {"_shallow", limited(kernel, target, shape.depth[0], kShallow, cpu::sketch_many_rows)});
  variants.push_back({"", schedule_of(kernel, target, cpu::sketch_many_rows)});
  return variants;
}

std::vector<Variant> cpu_variants(const Kernel& kernel, const Target& target) {
  if (is_attention(kernel)) return attention_variants(kernel, target);
  if (const auto shape = cpu::find_product_shape(kernel))
    return product_variants(kernel, *shape, target);
  Sketch sketch(kernel, target);
  if (!cpu::sketch_in_order(sketch) && !cpu::sketch_stencil(sketch)) cpu::sketch_sweeps(sketch);
  return {{"", std::move(sketch).finish()}};
}

}  // namespace

std::vector<Variant> choose_variants(const Kernel& kernel, const Target& target) {
  return target.is_gpu() ? gpu_variants(kernel, target) : cpu_variants(kernel, target);
}

}  // namespace braze
