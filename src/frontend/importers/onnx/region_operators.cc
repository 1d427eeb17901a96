// The parts of an image that a model picks: boxes, and affine views.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/deformation.h"
#include "frontend/ops/regions.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

Value roi_align(Call& call) {
  const Value images = call.input(0);
  const Value boxes = call.input(1);
  const RegionPooling how = {
      .rows = call.integer("output_height", 1),
      .columns = call.integer("output_width", 1),
      .samples = call.integer("sampling_ratio", 0),
      .scale = call.real("spatial_scale", 1),
      .has_half_pixels =
          call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                            {"half_pixel", "output_half_pixel"}) == "half_pixel",
      .takes_maximum = call.choice("mode", {"avg", "max"}) == "max"};
  return pooled_regions(images, boxes, call.input(2), how);
}

Value grid_of_matrices(Call& call) {
  const Value matrices = call.input(0);
  const Shape image = call.sizes(1);
  const int64_t rank = std::ssize(image) - 2;
  if (rank != 2 && rank != 3) refuse("the size must hold 4 or 5 numbers, not {}", to_string(image));
  if (!is_float(matrices.dtype())) refuse("theta must hold floats, not {}", type_of(matrices));
  require_shape(matrices, {image[0], rank, rank + 1}, "theta");
  return affine_grid(matrices, {image.begin() + 2, image.end()}, call.flag("align_corners"));
}

constexpr Operator kOperators[] = {{"AffineGrid", grid_of_matrices}, {"RoiAlign", roi_align}};

}  // namespace

std::span<const Operator> region_operators() { return kOperators; }

}  // namespace braze::onnx
