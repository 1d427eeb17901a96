// A tile of rows by one panel of columns is summed in registers. The panel is dense, and stays in
// the cache for a block of rows. A constant panel is packed at compile time, and any other is
// copied by the task. A task's loops are
//
//   for each chunk of a long depth:
//     copy the left operand's block, if it cannot be read in place
//     for each panel of a group:
//       copy the panel, or prefetch the next packed one
//       for each tile: sum it, and if the depth is whole, run the epilogue on it
//   run the epilogue, if the depth was cut
//
// A group has several panels if the left operand is copied, so that they share the cost of the
// copy. Otherwise it has one.

#include <algorithm>
#include <cmath>
#include <utility>

#include "lowering/cpu/products.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

constexpr int64_t kMostRows = 384;
/// Rows this far apart fall into one set of the first cache.
constexpr int64_t kAliasingBytes = 4096;
constexpr int kPanelsInGroup = 4;
constexpr int64_t kFewestLines = 4;
constexpr int kTilesPerCopy = 4;
/// The next panel is fetched over this many tiles, so that the memory keeps up.
constexpr int kReadAheadPasses = 4;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The height of a full register tile, and then the heights of the tiles that take the remaining
/// rows.
std::vector<int> tile_heights(int tallest, const Index& rows) {
  constexpr int kUsualTallest = 12;
  const int usual = std::min(tallest, kUsualTallest);
  const auto count = rows.constant();
  if (!count) {
    std::vector<int> heights = {8, 4, 1};
    std::erase_if(heights, [&](int height) { return height >= usual; });
    heights.insert(heights.begin(), usual);
    return heights;
  }

  // A tile of fewer than four rows stalls on the latency of its multiply-adds, and so costs as much
  // as one of four. Other heights are worth trying only if there are few tiles.
  const auto cycles = [&](int height) {
    const auto tile = [](int64_t n) { return n == 0 ? 0 : std::max<int64_t>(n, 4) + 1; };
    return *count / height * tile(height) + tile(*count % height);
  };
  int best = usual;
  for (int height = tallest; height > usual / 2 && *count < 8 * int64_t{usual}; --height) {
    if (cycles(height) < cycles(best)) best = height;
  }
  std::vector<int> heights;
  for (const int64_t height : {*count >= best ? int64_t{best} : 0, *count % best}) {
    if (height > 1) heights.push_back(static_cast<int>(height));
  }
  heights.push_back(1);
  return heights;
}

/// The size, a multiple of `unit` and about `most` at most, that cuts `extent` most evenly.
int64_t even_block(const Index& extent, int64_t most, int64_t unit) {
  const int64_t units = std::max<int64_t>(most / unit, 1);
  const auto count = extent.constant();
  if (!count || *count == 0) return units * unit;
  const int64_t all = divide_up(*count, unit);
  return divide_up(all, divide_up(all, units)) * unit;
}

class ManyRowsSketch : ProductLoops {
 public:
  ManyRowsSketch(Sketch& sketch, const TilePlan& plan)
      : ProductLoops(sketch, plan),
        element_bytes_(size_of(operand(products_[0], 0)->dtype)),
        copies_left_(sketch.choose("copy_left", should_copy_left() ? 1 : 0, {0, 1}) != 0),
        group_size_(copies_left_ ? sketch.choose("panels_in_group", kPanelsInGroup, {2, 4, 8, 16})
                                 : 1),
        heights_(tile_heights(
            sketch.choose("tile_rows", tallest_tile(), {3, 4, 5, 6, 7, 8, 9, 10, 12, 14}),
            extent_of(shape_.rows.back()))) {}

  void run() {
    const bool is_packed = can_pack();
    cut_panels();
    const int64_t chunk = cut_depth(is_packed);
    cut_rows(chunk, is_packed);
    if (copies_left_) {
      sketch_.add(all_, Split{panels_, group_size_});
      group_ = {panels_ + ".i"};
      panels_ += ".o";
    }
    order_loops();

    const LoopLevel chunk_level = {chunks_.empty() ? panels_ : chunks_.back()};
    const LoopLevel panel_level = group_.empty() ? chunk_level : LoopLevel{group_.back()};
    const std::string first = chunks_.empty() ? all_[0] : products_[0];
    if (copies_left_)
      copy_as_it_lies(sketch_,
                      sketch_.keep(products_[0], operand(products_[0], 0), first, chunk_level),
                      chunk_level);
    for (size_t i = 0; i < products_.size(); ++i) {
      const Expr right = operand(products_[i], 1);
      if (!is_packed || (right->kind != ExprKind::Load && has_many_tiles())) {
        if (sketch_.is_kept(right)) continue;
        copy_along(sketch_, sketch_.keep(products_[i], right, first, panel_level), panel_level,
                   columns_);
      } else if (!packed_[i].empty()) {
        const int passes =
            sketch_.choose("read_ahead", rereads_weights() ? 0 : kReadAheadPasses, {0, 1, 2, 4, 8});
        if (passes > 0)
          sketch_.add({products_[i]}, ReadAhead{packed_[i][0], row_loops_[0], passes});
      }
    }
    share_loops(chunk_level, panel_level);
    // Each part of a task copies its own panel, which a few tiles have to repay.
    const int tile = row_loops_.size() == 1 ? heights_[0] : 1;
    sketch_.add({products_[0]}, Spread{row_loops_[0], tile * (is_packed ? 1 : kTilesPerCopy)});
  }

 private:
  /// The left operand is read an element at a time, and again for every panel. So with several
  /// panels, copy it unless it is a literal, or a plain load that is contiguous along the depth.
  /// Windows are not copied either, since a copy would repeat each element for every tap.
  [[nodiscard]] bool should_copy_left() const {
    const Expr left = operand(products_[0], 0);
    if (prove_at_most(extent_of(shape_.column), int64_t{panel_vectors_} * sketch_.lanes()))
      return false;
    if (left->kind != ExprKind::Load) return left->kind != ExprKind::Literal;
    return shape_.depth.size() == 1 &&
           coefficient_of(left->indices[0], shape_.depth.back()) != Index(1);
  }

  /// The most rows whose sums fit in registers. If the left operand's rows all fall into one set of
  /// the first cache, the cache's ways are a limit too.
  [[nodiscard]] int tallest_tile() const {
    const Target& target = sketch_.target();
    // Besides the sums, registers hold the panel's vectors and one or two of the left operand's.
    // An even height leaves fewer rows over at the usual sizes.
    // Sibling products share the registers, as long as each keeps enough sums to hide latency.
    constexpr int kFewestSums = 12;
    const int sums =
        std::max((target.vector_registers - 4) / static_cast<int>(products_.size()), kFewestSums);
    const int fitting = std::max(sums / panel_vectors_ / 2 * 2 - (target.has_fma ? 0 : 2), 2);
    const Expr left = operand(products_[0], 0);
    if (copies_left_ || left->kind != ExprKind::Load) return fitting;
    const auto stride = coefficient_of(left->indices[0], shape_.rows.back()).value_or(1).constant();
    const bool collide = stride && *stride * element_bytes_ % kAliasingBytes == 0;
    return collide ? std::min(fitting, target.l1_ways) : fitting;
  }

  [[nodiscard]] bool has_many_tiles() const {
    return !prove_at_most(product(extents_of(shape_.rows)), heights_[0]);
  }

  /// Whether the right operand stays in the second cache while many blocks of an image read it.
  [[nodiscard]] bool rereads_weights() const {
    const double bytes = estimate_points(joined(shape_.depth, {shape_.column})) *
                         static_cast<double>(element_bytes_);
    return shape_.depth.size() > 1 && bytes <= static_cast<double>(sketch_.target().l2_bytes) / 2;
  }

  /// Cuts a long depth into chunks. Returns about how many terms a tile then sums at a time.
  int64_t cut_depth(bool is_packed) {
    const int64_t panel_row = int64_t{panel_vectors_} * sketch_.target().vector_bytes;
    // The second cache has to hold a panel, the next panel, and the left operand's rows or their
    // copy.
    const int64_t most = sketch_.choose(
        "chunk",
        std::min(kLongestSum, sketch_.target().l2_bytes / (copies_left_ ? 16 : 4) / panel_row),
        {128, 256, 512, kLongestSum});
    depth_ = depth_loops();
    const Index& length = extent_of(shape_.depth.back());
    const Index whole = product(extents_of(shape_.depth));
    if (prove_at_most(length, 2 * most - 1) && (is_packed || prove_at_most(whole, 2 * most)))
      return std::max<int64_t>(std::llround(estimate(whole)), 1);
    if (!is_packed && depth_.size() > 1 && !loads_of(operand(products_[0], 1)).empty())
      return cut_in_memory_order(most);
    const int64_t chunk = even_block(length, most, 1);
    const std::string last = depth_.back();
    sketch_.add(products_, Split{last, chunk});
    sketch_.add(products_, Subtotal{last + ".i"});
    chunks_ = std::exchange(depth_, {last + ".i"});
    chunks_.back() += ".o";
    return chunk;
  }

  /// Cuts a depth of several axes so that each chunk copies long runs of the right operand.
  int64_t cut_in_memory_order(int64_t most) {
    Axes axes = shape_.depth;
    sort_by_falling_stride(axes, loads_of(operand(products_[0], 1)).at(0)->indices[0]);
    double whole = 1;
    while (axes.size() > 1 && whole * estimate_points({axes.back()}) <= static_cast<double>(most)) {
      whole *= estimate_points({axes.back()});
      axes.pop_back();
    }
    const std::string cut = name_of(axes.back());
    const int64_t steps = even_block(extent_of(axes.back()), most / std::llround(whole), 1);
    sketch_.add(products_, Split{cut, steps});
    for (const Index& axis : axes) chunks_.push_back(name_of(axis));
    chunks_.back() += ".o";
    std::ranges::replace(depth_, cut, cut + ".i");
    std::erase_if(depth_, [&](auto& loop) { return std::ranges::count(chunks_, loop) > 0; });
    sketch_.add(products_, Subtotal{depth_[0]});
    return steps * std::llround(whole);
  }

  /// Cuts the row axes into blocks. A taller block reuses each panel more.
  void cut_rows(int64_t chunk, bool is_packed) {
    // Each block copies its own panels, unless they were packed at compile time.
    int64_t most = is_packed ? kMostRows : 2 * kMostRows;
    if (copies_left_)
      most = std::min(most, sketch_.target().l2_bytes / 2 / (chunk * element_bytes_));
    most = sketch_.choose("block_rows", most, {24, 48, 96, 192, 384, 768, 1536});

    const Index& row = shape_.rows.back();
    const int64_t block = even_block(extent_of(row), most, heights_[0]);
    row_loops_ = {sketch_.block(all_, row, block, &row_blocks_)};
    int64_t taken = points_in(row, block);
    // A symbolic line may be short, and one alone would then not repay reading a long panel.
    const bool is_deep =
        !extent_of(row).constant() && estimate_points(shape_.depth) >= kLongestSum / 2.0;
    int64_t lines = std::max<int64_t>(most / taken, is_deep ? kFewestLines : 1);
    // Only a block that copies its panels gains by a third axis.
    for (auto line = shape_.rows.rbegin() + 1;
         line != shape_.rows.rend() && lines > 1 && (!is_packed || row_loops_.size() < 2); ++line) {
      const int64_t size = even_block(extent_of(*line), lines, 1);
      row_loops_.insert(row_loops_.begin(), sketch_.block(all_, *line, size, &row_blocks_));
      taken *= points_in(*line, size);
      lines = most / taken;
    }
  }

  static int64_t points_in(const Index& axis, int64_t block) {
    return std::min<int64_t>(block, std::llround(estimate_points({axis})));
  }

  void order_loops() {
    using Loops = std::vector<std::string>;
    const auto in_order = [](std::initializer_list<Loops> parts) {
      Reorder order;
      for (const Loops& part : parts)
        order.loops.insert(order.loops.end(), part.begin(), part.end());
      return order;
    };
    Loops tile = row_loops_;
    tile.insert(tile.end() - 1, columns_);
    sketch_.add(all_, in_order({row_blocks_, {panels_}, group_, tile}));
    sketch_.add(products_, in_order({chunks_, group_, tile, depth_}));
    sketch_.add(chunks_.empty() ? all_ : products_, Unroll{tile.back(), heights_});
  }

  /// Shares the stages' loops. A copy shares only the loops down to the level that it was kept at.
  void share_loops(const LoopLevel& chunk_level, const LoopLevel& panel_level) {
    sketch_.share_alike({panels_}, {row_loops_.back()});
    const StageNames stages = sketch_.all_stages();
    const auto is_copy = [&](const std::string& stage) {
      return std::ranges::count(all_, stage) == 0;
    };
    for (size_t i = 1; i < stages.size(); ++i) {
      if (!is_copy(stages[i]) && !is_copy(stages[i - 1])) continue;
      const bool has_panel =
          sketch_.has_loop(stages[i - 1], columns_) && sketch_.has_loop(stages[i], columns_);
      const LoopLevel& level = has_panel ? panel_level : chunk_level;
      const ScheduledStage& scheduled = sketch_.scheduled(stages[i]);
      if (sketch_.has_loop(stages[i], level.loop) &&
          scheduled.shared_depth > scheduled.depth_of(level))
        sketch_.add({stages[i]}, Share{level});
    }
  }

  int64_t element_bytes_;
  bool copies_left_;
  int group_size_;
  std::vector<int> heights_;
  /// The names of loops, from the outside in. Only `row_loops_` and `depth_` are never empty.
  std::vector<std::string> row_blocks_;
  std::vector<std::string> chunks_;
  std::vector<std::string> group_;
  std::vector<std::string> row_loops_;
  std::vector<std::string> depth_;
};

}  // namespace

void sketch_many_rows(Sketch& sketch, const TilePlan& plan) { ManyRowsSketch(sketch, plan).run(); }

}  // namespace braze::cpu
