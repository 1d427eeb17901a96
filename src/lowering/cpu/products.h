#pragma once

// The CPU's sketches of matrix products. A kernel may have several that share their left operand.

#include <optional>
#include <string>
#include <vector>

#include "lowering/sketch.h"
#include "target/tile_plan.h"

namespace braze::cpu {

/// The roles of the axes in a kernel of products.
struct ProductShape {
  /// The axes that only the left operand depends on. A convolution has several. Register tiles run
  /// down the last.
  Axes rows;
  Index column;
  /// The reduced axes, in the order of their loops.
  Axes depth;
  /// Which factor of the products is the right operand: the one that the lanes run along.
  int right = 1;
};

/// Nothing unless the kernel's products have columns, and `plan` puts the lanes on them.
std::optional<ProductShape> find_product_shape(const Kernel& kernel, const TilePlan& plan);

/// For products that a dot instruction can take: a plan whose lanes run along their columns, which
/// is `usual` if that one's do. Nothing for any other kernel.
std::optional<TilePlan> plan_dot_products(const Kernel& kernel,
                                          const std::optional<TilePlan>& usual,
                                          const Target& target);

/// Makes sibling `products` use a dot instruction, if the target has one for them all.
void multiply_words(Sketch& sketch, const StageNames& products);

/// Whether the kernel's product is of blocks of the depth, which a later stage scales and adds up.
bool is_product_of_blocks(const Kernel& kernel);
void sketch_blocks(Sketch& sketch);

/// The most rows that `sketch_few_rows` is for.
constexpr int kFewRows = 3;

/// For a product that is bound by arithmetic: register tiles within cache blocks.
void sketch_many_rows(Sketch& sketch, const TilePlan& plan);
/// For a product that is bound by memory: reads the right operand once, in memory order.
void sketch_few_rows(Sketch& sketch, const TilePlan& plan);

/// The base of both sketches, so that they agree on how constants are packed.
class ProductLoops {
 protected:
  /// Long float sums lose accuracy, so a sum of more than twice this many terms is taken in
  /// subtotals of this many.
  static constexpr int64_t kLongestSum = 1024;

  ProductLoops(Sketch& sketch, const TilePlan& plan);

  /// Cuts the columns into panels, and stores constant right operands one panel after another.
  void cut_panels();
  /// Whether every load in the right operands that varies along the depth is of a constant that can
  /// be packed.
  [[nodiscard]] bool can_pack() const;
  [[nodiscard]] Expr operand(const std::string& product, int side) const;
  [[nodiscard]] std::vector<std::string> depth_loops() const;

  Sketch& sketch_;
  ProductShape shape_;
  /// The width of a panel of columns, in vectors.
  int panel_vectors_;
  /// The kernel's own stages, and those of them that are products.
  StageNames all_;
  StageNames products_;
  /// After `cut_panels`: the loop over panels, the one across a panel, and each product's packed
  /// buffers.
  std::string panels_;
  std::string columns_;
  std::vector<std::vector<std::string>> packed_;
};

}  // namespace braze::cpu
