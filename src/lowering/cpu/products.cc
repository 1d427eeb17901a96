#include "lowering/cpu/products.h"

#include <algorithm>

#include "ir/kernel/product_axes.h"
#include "lowering/cpu/sketches.h"
#include "target/dot_products.h"

namespace braze::cpu {
namespace {

bool mentions_any(const Expr& e, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Index& axis) { return mentions(e, axis); });
}

/// A wider panel makes a tile less tall, so that it streams fewer rows of the left operand at once.
/// That pays for deep sums of two large inputs, whose rows are far apart.
int usual_panel_vectors(const Sketch& sketch, const ProductShape& shape) {
  constexpr int kWide = 3;
  constexpr double kLarge = 256;
  const bool has_constant =
      std::ranges::count(sketch.kernel().buffers, Storage::Constant, &Buffer::storage) > 0;
  const bool is_large =
      estimate_points({shape.column}) >= kLarge && estimate_points(shape.depth) >= kLarge;
  if (sketch.target().has_fma && is_large && !has_constant) return kWide;
  return panel_vectors_for(shape.column, sketch.lanes(), sketch.target());
}

/// A loop over a few taps spends as long on starting as on its sums. So a longer axis goes last, if
/// the lines that it walks stay in the first cache for the next tap. A tile touches
/// `lines_per_step` lines at each of its steps.
void lengthen_last(Axes& depth, double lines_per_step) {
  constexpr double kMostLines = 256;
  const auto length = [](const Index& axis) { return estimate_points({axis}); };
  const auto longest = std::ranges::max_element(depth, {}, length);
  if (length(*longest) >= 2 * length(depth.back()) &&
      length(*longest) * lines_per_step <= kMostLines && length(depth.back()) < 8)
    std::rotate(longest, longest + 1, depth.end());
}

/// Whether `product` sums so many windows of two inputs, as a filter's gradient does, that a panel
/// of either would outgrow the cache.
bool needs_chunks(const Kernel& kernel, const Stage& product) {
  constexpr double kDeep = 1024;
  return product.reduced.size() > 1 && estimate_points(product.reduced) > kDeep &&
         std::ranges::none_of(loads_of(product.value), [&](const Expr& read) {
           return kernel.buffers[read->number].storage == Storage::Constant;
         });
}

}  // namespace

std::optional<ProductShape> find_product_shape(const Kernel& kernel, const TilePlan& plan) {
  const auto product = std::ranges::find_if(kernel.stages, &Stage::is_contraction);
  if (product == kernel.stages.end()) return std::nullopt;
  const int right =
      needs_chunks(kernel, *product) && mentions(product->value[0], plan.vector_axis) ? 0 : 1;
  if (mentions(product->value[1 - right], plan.vector_axis) ||
      !mentions(product->value[right], plan.vector_axis))
    return std::nullopt;
  // The kernel may be limited to fewer sizes than the plan was made for, so axes match by name.
  const auto find_named = [](auto& axes, const Index& axis) {
    return std::ranges::find(axes, name_of(axis), [](const Index& i) { return name_of(i); });
  };
  const auto column = find_named(product->axes, plan.vector_axis);
  ProductShape shape{product->axes, *column, product->reduced, right};
  std::erase_if(shape.rows, [&](const Index& axis) {
    return axis == *column || std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
             return stage.is_contraction() && mentions(stage.value[right], axis);
           });
  });
  sort_by_falling_stride(shape.rows, kernel.stages.back().subscripts[0]);
  const auto row = plan.row_axis ? find_named(shape.rows, *plan.row_axis) : shape.rows.end();
  if (row != shape.rows.end()) std::rotate(row, row + 1, shape.rows.end());
  // Neighbouring rows of a tile straddle two lines at most, and distant ones have a line each.
  double lines_per_step = 2;
  if (const std::vector<Expr> left = loads_of(product->value[1 - right]); !left.empty()) {
    const Index& offset = left[0]->indices[0];
    sort_by_falling_stride(shape.depth, offset);
    if (!shape.rows.empty() && !prove_at_most(coefficient_of(offset, shape.rows.back()).value_or(0),
                                              kLongestShuffledStride))
      lines_per_step = std::max(plan.height, 2);
  }
  lengthen_last(shape.depth, lines_per_step);
  return shape;
}

std::optional<TilePlan> plan_dot_products(const Kernel& kernel,
                                          const std::optional<TilePlan>& usual,
                                          const Target& target) {
  constexpr int64_t kFewestColumns = 4;
  const auto product = std::ranges::find_if(kernel.stages, &Stage::is_contraction);
  if (!usual || product == kernel.stages.end() ||
      find_dot_instruction(product->value, target) == nullptr)
    return std::nullopt;
  if (find_product_shape(kernel, *usual)) return usual;
  const auto column = find_product_axes(*product, kernel.stages.back().subscripts[0]).column;
  if (!column || prove_at_most(extent_of(*column), kFewestColumns - 1)) return std::nullopt;
  return TilePlan{.vector_axis = *column};
}

void multiply_words(Sketch& sketch, const StageNames& products) {
  const Stage stage = sketch.scheduled(products[0]).stage;
  const DotInstruction* instruction = find_dot_instruction(stage.value, sketch.target());
  const auto is_alike = [&](const std::string& product) {
    return computes(*instruction, sketch.scheduled(product).stage.value);
  };
  if (instruction == nullptr || !std::ranges::all_of(products, is_alike)) return;
  // The best loop is one along which both operands are contiguous, or else the left one.
  const Index axis = std::ranges::max(stage.reduced, {}, [&](const Index& k) {
    const auto is_contiguous = [&](auto& e) {
      return coefficient_of(e->indices[0], k) == Index(1);
    };
    return std::tuple(std::ranges::count_if(loads_of(stage.value), is_contiguous),
                      std::ranges::count_if(loads_of(stage.value[0]), is_contiguous),
                      estimate(extent_of(k)));
  });
  // Putting words together one element at a time would cost floats all that they gain.
  if (is_float(instruction->sum) && extent_of(axis) % instruction->group != 0) return;
  sketch.add(products, MultiplyWith{name_of(axis), std::string(instruction->name)});
}

ProductLoops::ProductLoops(Sketch& sketch, const TilePlan& plan)
    : sketch_(sketch),
      shape_(find_product_shape(sketch.kernel(), plan).value()),
      panel_vectors_(
          sketch.choose("panel_vectors", usual_panel_vectors(sketch, shape_), {1, 2, 3, 4})),
      all_(sketch.all_stages()) {
  for (const std::string& stage : all_) {
    if (sketch.scheduled(stage).stage.is_contraction()) products_.push_back(stage);
  }
  multiply_words(sketch, products_);
  for (Index& axis : shape_.depth) axis = sketch.loop_named(products_[0], name_of(axis));
}

void ProductLoops::cut_panels() {
  const bool packs = can_pack();
  const std::string& column = name_of(shape_.column);
  panels_ = column + ".o";
  columns_ = column + ".i";
  sketch_.add(all_, Split{column, int64_t{panel_vectors_} * sketch_.lanes()});
  sketch_.add(all_, Reorder{{panels_, columns_}});
  sketch_.add(all_, Vectorize{columns_, sketch_.lanes(), every_width(panel_vectors_)});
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
  return sketch_.scheduled(product).stage.value[side == 1 ? shape_.right : 1 - shape_.right];
}

std::vector<std::string> ProductLoops::depth_loops() const {
  std::vector<std::string> loops;
  for (const Index& axis : shape_.depth) loops.push_back(name_of(axis));
  return loops;
}

}  // namespace braze::cpu
