#include "lowering/gpu/sketches.h"
#include "lowering/passes.h"

namespace braze {
namespace {

std::vector<Variant> gpu_variants(const Kernel& kernel, const Target& target) {
  // These differ only in the width of their indices.
  if (Sketch sketch(kernel, target);
      gpu::sketch_contraction(sketch) || gpu::sketch_scatter(sketch)) {
    const Schedule schedule = std::move(sketch).finish();
    return {{"_narrow", schedule}, {"_general", schedule}};
  }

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

}  // namespace

std::vector<Variant> choose_variants(const Kernel& kernel, const Target& target) {
  if (target.is_gpu()) return gpu_variants(kernel, target);
  Sketch sketch(kernel, target);
  if (!cpu::sketch_contraction(sketch) && !cpu::sketch_in_order(sketch)) cpu::sketch_sweeps(sketch);
  return {{"", std::move(sketch).finish()}};
}

}  // namespace braze
