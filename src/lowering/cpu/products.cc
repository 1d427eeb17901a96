#include "lowering/cpu/products.h"

#include <algorithm>
#include <cmath>

#include "ir/kernel/product_axes.h"

namespace braze::cpu {
namespace {

void sort_by_falling_stride(Axes& axes, const Index& offset) {
  const Axes before = axes;
  std::ranges::sort(axes, {}, [&](const Index& axis) {
    return std::pair(-std::abs(estimate(coefficient_of(offset, axis).value_or(INT32_MAX))),
                     std::ranges::find(before, axis));
  });
}

bool mentions_any(const Expr& e, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Index& axis) { return mentions(e, axis); });
}

}  // namespace

std::optional<ProductShape> find_product_shape(const Kernel& kernel) {
  const auto product = std::ranges::find_if(kernel.stages, &Stage::is_contraction);
  if (product == kernel.stages.end() || kernel.outer.size() != product->axes.size())
    return std::nullopt;
  const Index& output = kernel.stages.back().subscripts[0];
  const auto column = find_product_axes(*product, output).column;
  if (!column) return std::nullopt;

  ProductShape shape{product->axes, *column, product->reduced};
  std::erase_if(shape.rows, [&](const Index& axis) {
    return axis == *column || std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
             return stage.is_contraction && mentions(stage.value[1], axis);
           });
  });
  sort_by_falling_stride(shape.rows, output);
  if (const std::vector<Expr> left = loads_of(product->value[0]); !left.empty())
    sort_by_falling_stride(shape.depth, left[0]->indices[0]);
  return shape;
}

ProductLoops::ProductLoops(Sketch& sketch)
    : sketch_(sketch),
      shape_(find_product_shape(sketch.kernel()).value()),
      panel_vectors_(sketch.choose("panel_vectors", 2, {2, 3, 4})),
      all_(sketch.all_stages()) {
  for (const std::string& stage : all_) {
    if (sketch.scheduled(stage).stage.is_contraction) products_.push_back(stage);
  }
}

void ProductLoops::cut_panels() {
  const bool packs = can_pack();
  const std::string& column = name_of(shape_.column);
  panels_ = column + ".o";
  columns_ = column + ".i";
  sketch_.add(all_, Split{column, int64_t{panel_vectors_} * sketch_.lanes()});
  sketch_.add(all_, Reorder{{panels_, columns_}});
  sketch_.add(all_, Vectorize{columns_, sketch_.lanes(), {panel_vectors_, 1}});
  sketch_.add(products_, Reorder{depth_loops()});
  for (const std::string& product : products_) {
    packed_.push_back(sketch_.pack(product, operand(product, 1), [&](const Expr& read) {
      return packs && mentions_any(read, shape_.depth);
    }));
  }
}

bool ProductLoops::can_pack() const {
  return std::ranges::all_of(products_, [&](const std::string& product) {
    return std::ranges::all_of(loads_of(operand(product, 1)), [&](const Expr& read) {
      return !mentions_any(read, shape_.depth) ||
             find_packing(sketch_.nest(), sketch_.scheduled(product), read);
    });
  });
}

Expr ProductLoops::operand(const std::string& product, int side) const {
  return sketch_.scheduled(product).stage.value[side];
}

std::vector<std::string> ProductLoops::depth_loops() const {
  std::vector<std::string> loops;
  for (const Index& axis : shape_.depth) loops.push_back(name_of(axis));
  return loops;
}

}  // namespace braze::cpu
