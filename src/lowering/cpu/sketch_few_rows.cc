// A product of few rows uses each element of its right operand only a few times, so that operand is
// not worth copying. Each sum is cut into several independent chains, to keep up with the memory.

#include <algorithm>
#include <bit>

#include "lowering/cpu/products.h"

namespace braze::cpu {
namespace {

/// Independent sums that hide the latency of a multiply-add.
constexpr int kChains = 8;

class FewRowsSketch : ProductLoops {
 public:
  FewRowsSketch(Sketch& sketch, const TilePlan& plan) : ProductLoops(sketch, plan) {
    for (int rows = kFewRows; rows > 1; --rows) {
      if (!shape_.rows.empty() && !prove_at_most(extent_of(shape_.rows[0]), rows - 1))
        down_.insert(down_.end() - 1, rows);
    }
  }

  void run() {
    const std::vector<Expr> right = loads_of(operand(products_[0], 1));
    const bool is_along_depth = std::ranges::any_of(right, [&](const Expr& read) {
      return coefficient_of(read->indices[0], shape_.depth.back()) == Index(1);
    });
    const LoopLevel tasks = {name_of(shape_.column) + ".o"};
    if (can_pack()) {
      walk_panels();
      return sketch_.share_alike(tasks, sketch_.outer_level(products_[0]));
    }
    if (is_along_depth) {
      walk_columns();
    } else {
      walk_rows();
    }
    sketch_.share_alike(tasks, tasks);
  }

 private:
  /// How many sets of `vectors` sums each row should have, as far as the registers allow.
  [[nodiscard]] int chains_of(int vectors) const {
    const int sums = std::min(kChains, (sketch_.target().vector_registers - 4) / down_[0]);
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(sums / vectors, 1))));
  }

  void unroll_rows(const StageNames& stages) {
    for (const Index& row : shape_.rows) {
      sketch_.add(stages, Reorder{{name_of(row)}});
      sketch_.add(stages, Unroll{name_of(row), down_});
    }
  }

  void walk_panels() {
    cut_panels();
    unroll_rows(all_);
    sketch_.add(products_, Reorder{depth_loops()});
    cut_depth();
    bound_sum(1);
  }

  /// Adds a few of the right operand's rows at a time to a strip of sums in the first cache.
  void walk_rows() {
    const int strip = sketch_.choose("strip", 512, {64, 128, 256, 512, 1024, 2048});
    const int streams = sketch_.choose("streams", 8, {2, 4, 8, 16});
    const std::string columns = name_of(shape_.column) + ".i";
    sketch_.add(all_, Split{name_of(shape_.column), strip});
    sketch_.add(all_, Reorder{{name_of(shape_.column) + ".o"}});
    sketch_.add(products_, Reorder{depth_loops()});
    const Index length = extent_of(shape_.depth.back());
    const bool is_long = !prove_at_most(length, streams * kLongestSum);
    const std::string run =
        is_long ? sketch_.block(products_, shape_.depth.back(), kLongestSum) : depth_loops().back();
    sketch_.add(products_, Split{run, streams});
    if (is_long) sketch_.add(products_, Subtotal{run + ".o"});
    sketch_.add(all_, Reorder{{columns}});
    sketch_.add(all_, Vectorize{columns, sketch_.lanes(), {kChains / 2, 1}});
    unroll_rows(all_);
    sketch_.add(products_, Reorder{{run + ".i"}});
    sketch_.add(products_, Subtotal{run + ".i"});
  }

  /// Cuts the depth into equal parts that are summed side by side. That also reads the panel as
  /// several streams.
  void cut_depth() {
    const Index& depth = shape_.depth.back();
    const int64_t length = extent_of(depth).constant().value_or(1);
    int parts = sketch_.choose("parts", chains_of(panel_vectors_), {1, 2, 4, 8});
    while (length % parts != 0) parts /= 2;
    if (parts == 1 || parts == length) return;
    sketch_.add(products_, Split{name_of(depth), length / parts});
    sketch_.add(products_, Unroll{name_of(depth) + ".o", {parts, 1}});
    sketch_.add(products_, Subtotal{name_of(depth) + ".i"});
  }

  /// For a right operand that is contiguous along the depth. The product's vectors run down a few
  /// columns at once, and the epilogue's vectors run across a block of columns.
  void walk_columns() {
    const int vectors = sketch_.choose("depth_vectors", 2, {1, 2, 4});
    const int columns = sketch_.choose("columns", chains_of(vectors), {1, 2, 4, 8});
    const std::string& column = name_of(shape_.column);
    sketch_.add(all_, Split{column, int64_t{panel_vectors_} * sketch_.lanes()});
    sketch_.add(all_, Reorder{{column + ".o", column + ".i"}});
    sketch_.add(all_, Vectorize{column + ".i", sketch_.lanes()});
    for (const Index& row : shape_.rows) sketch_.add(all_, Reorder{{name_of(row), column + ".i"}});
    sketch_.add(products_, Unroll{column + ".i", unrolled(columns)});
    unroll_rows(products_);
    sketch_.add(products_, Reorder{depth_loops()});
    sketch_.add(products_,
                Vectorize{bound_sum(sketch_.lanes()), sketch_.lanes(), unrolled(vectors)});
  }

  /// Cuts the innermost loop into subtotals, if each of `lanes` lanes would otherwise sum too many
  /// terms. Returns the name of the loop that is then innermost.
  std::string bound_sum(int lanes) {
    const Index loop = sketch_.scheduled(products_[0]).loops.back().variable;
    if (prove_at_most(extent_of(loop), 2 * kLongestSum * lanes)) return name_of(loop);
    std::string run = sketch_.block(products_, loop, kLongestSum * lanes);
    sketch_.add(products_, Subtotal{run});
    return run;
  }

  /// The copies by which the loops over rows are unrolled.
  std::vector<int> down_ = {1};
};

}  // namespace

void sketch_few_rows(Sketch& sketch, const TilePlan& plan) { FewRowsSketch(sketch, plan).run(); }

}  // namespace braze::cpu
