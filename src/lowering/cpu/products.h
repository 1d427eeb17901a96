#pragma once

// The CPU's sketches of matrix products. A kernel may have several that share their left operand.

#include <optional>
#include <string>
#include <vector>

#include "lowering/sketch.h"

namespace braze::cpu {

/// The roles of the axes in a kernel of products.
struct ProductShape {
  /// Only the left operand moves along these. A convolution has several, and the last is the one
  /// along which results lie closest.
  Axes rows;
  Index column;
  /// From long strides in the left operand to short ones.
  Axes depth;
};

std::optional<ProductShape> find_product_shape(const Kernel& kernel);

/// The most rows that `sketch_few_rows` is for.
inline int few_rows(const Target& target) { return target.vector_registers >= 32 ? 3 : 1; }

/// Register tiles within cache blocks, bound by arithmetic.
void sketch_many_rows(Sketch& sketch);
/// Reads the right operand once, in the order that it lies in, and is bound by that.
void sketch_few_rows(Sketch& sketch);

/// What both sketches start from, so that they agree on how constants are laid out.
class ProductLoops {
 protected:
  /// Long sums drift, so one of more than twice this many terms is taken in runs of this many.
  static constexpr int64_t kLongestSum = 1024;

  explicit ProductLoops(Sketch& sketch);

  /// Cuts the columns into panels, and stores constant right operands one panel after another.
  void cut_panels();
  /// Whether the right operands are constants, give or take what is the same down a column.
  [[nodiscard]] bool can_pack() const;
  [[nodiscard]] Expr operand(const std::string& product, int side) const;
  [[nodiscard]] std::vector<std::string> depth_loops() const;

  Sketch& sketch_;
  ProductShape shape_;
  /// Across a panel of columns.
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
