// A vectorised or unrolled loop becomes plain loops whose steps each do several iterations. A
// step's body is the old body once for each copy, with `start + copy * lanes + lane` in place of
// the variable. Expressions that do not depend on the copy come out equal, and so are computed
// once.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "ir/kernel/memory_access.h"
#include "lowering/passes.h"

namespace braze {
namespace {

/// The columns of the square matrix whose rows are `rows`. Each round exchanges blocks of half the
/// last one's size between pairs of rows.
std::vector<Expr> transposed(std::vector<Expr> rows) {
  const int size = static_cast<int>(rows.size());
  for (int block = size / 2; block > 0; block /= 2) {
    const std::vector<Expr> before = rows;
    for (int row = 0; row < size; ++row) {
      ExprNode shuffle{.kind = ExprKind::Shuffle,
                       .dtype = rows[0]->dtype,
                       .operands = {before[row & ~block], before[row | block]}};
      for (int i = 0; i < size; ++i) {
        shuffle.indices.emplace_back(((i & block) != 0 ? size : 0) + (i & ~block) + (row & block));
      }
      rows[row] = Expr(std::move(shuffle));
    }
  }
  return rows;
}

/// Reorders the updates of a register tile, so that those which share an operand are neighbours.
/// Of a product's two operands it goes by the one with more distinct values, each of which then
/// dies early, while the other's few values stay in registers.
void gather_by_operand(std::vector<Store>& updates) {
  const bool are_products = std::ranges::all_of(
      updates, [](const Store& s) { return is_unrounded_product(s.value) || s.value.is(Op::Dot); });
  std::array<ExprMap<size_t>, 2> first_use;
  const auto operand = [&](const Store& s, int side) {
    return are_products ? s.value[side] : s.value;
  };
  for (const Store& update : updates) {
    for (const int side : {0, 1})
      first_use[side].emplace(operand(update, side), first_use[side].size());
  }
  const int side = first_use[1].size() > first_use[0].size() ? 1 : 0;
  std::vector<std::vector<Store>> sharing(first_use[side].size());
  for (Store& update : updates)
    sharing[first_use[side].at(operand(update, side))].push_back(std::move(update));
  updates.clear();
  for (std::vector<Store>& run : sharing) std::ranges::move(run, std::back_inserter(updates));
}

/// The iterations that one step of a loop runs: `copies` vectors, from `start` on.
struct StepRange {
  Index start;
  int copies;
  /// Holds in those lanes of the last copy that are within the loop's extent.
  Guard mask = {};
  /// How far the last copy moves back, so that it needs no mask.
  Index overlap = 0;
};

/// Where the folds in a vector loop accumulate.
struct Accumulators {
  /// For each buffer that the lanes are folded into, the buffer with a total for each lane.
  std::map<BufferId, BufferId> partials;
  /// Locals that have room for whole vectors, and so can be folded into with no mask.
  std::set<BufferId> roomy;
};

/// Builds the body of one step of a vectorised or unrolled loop.
class StepBuilder {
 public:
  StepBuilder(const Loop& loop, StepRange range, Accumulators accumulators = {})
      : variable_(loop.variable),
        start_(std::move(range.start)),
        overlap_(std::move(range.overlap)),
        lanes_(loop.stepping.lanes),
        lane_(lanes_ > 1 ? lane(lanes_) : 0),
        copies_(range.copies),
        mask_(std::move(range.mask)),
        accumulators_(std::move(accumulators)) {
    forget_rewrites();
  }

  Block expand(const Block& block) {
    Block out;
    for (auto stmt = block.begin(); stmt != block.end();) {
      if (const auto* loop = std::get_if<Loop>(&*stmt)) {
        out.emplace_back(Loop{loop->variable, expand(loop->body)});
        ++stmt;
      } else if (const auto* allocate = std::get_if<Allocate>(&*stmt)) {
        // Sibling blocks may declare one local with different sizes.
        if (!private_sizes_.insert_or_assign(allocate->buffer, allocate->size).second)
          forget_rewrites();
        out.emplace_back(Allocate{allocate->buffer, allocate->size * copies_ * lanes_});
        ++stmt;
      } else if (const auto* hint = std::get_if<Prefetch>(&*stmt)) {
        out.emplace_back(
            Prefetch{hint->buffer, substitute(hint->offset, {{name_of(variable_), start_}})});
        ++stmt;
      } else {
        const auto end = std::find_if(stmt, block.end(),
                                      [](auto& s) { return !std::holds_alternative<Store>(s); });
        expand_stores({stmt, end}, out);
        stmt = end;
      }
    }
    return out;
  }

 private:
  /// Emits the stores copy by copy, so that the values which one copy's stores share die early. A
  /// register tile is ordered by its operands instead.
  void expand_stores(std::span<const Stmt> stores, Block& out) {
    const int count = static_cast<int>(stores.size());
    if (std::ranges::all_of(stores, [&](auto& s) { return interleaves(std::get<Store>(s)); })) {
      for (const Stmt& store : stores) store_interleaved(std::get<Store>(store), out);
      return;
    }
    const bool is_tile = std::ranges::all_of(stores, [&](const Stmt& stmt) {
      const auto& store = std::get<Store>(stmt);
      return store.combiner && store.buffer == std::get<Store>(stores[0]).buffer;
    });
    std::vector<Store> expanded;
    for (int i = 0; i < count * copies_; ++i) {
      const int store = is_tile ? i / copies_ : i % count;
      expanded.push_back(expand(std::get<Store>(stores[store]), is_tile ? i % copies_ : i / count));
    }
    if (is_tile) gather_by_operand(expanded);
    out.insert(out.end(), expanded.begin(), expanded.end());
  }

  /// Whether the copies of a vector's store fill the gaps between each other's lanes.
  [[nodiscard]] bool interleaves(const Store& store) const {
    const int width = store.value->lanes;
    return lanes_ == 1 && copies_ > 1 && width > 1 && !store.combiner &&
           store.value->kind != ExprKind::Update && !private_sizes_.contains(store.buffer) &&
           coefficient_of(store.offset, variable_) == Index(1) &&
           coefficient_of(store.offset, lane(width)) == Index(copies_) &&
           std::ranges::none_of(store.guard,
                                [&](auto& slack) { return mentions(slack, variable_); });
  }

  void store_interleaved(const Store& store, Block& out) {
    const int width = store.value->lanes;
    const Index across = lane(width);
    std::vector<Store> copies;
    copies.reserve(copies_);
    for (int copy = 0; copy < copies_; ++copy) copies.push_back(expand(store, copy));
    // A copy may have turned out to be the same in all lanes.
    if (std::ranges::any_of(copies, [&](const Store& s) { return s.value->lanes != width; })) {
      out.insert(out.end(), copies.begin(), copies.end());
      return;
    }
    const Index first = substitute(copies[0].offset, {{name_of(across), 0}});
    for (int start = 0; start < copies_ * width; start += width) {
      Expr vector = copies[0].value;
      for (int copy = 1; copy < copies_; ++copy) {
        ExprNode shuffle{.kind = ExprKind::Shuffle,
                         .dtype = vector->dtype,
                         .operands = {vector, copies[copy].value}};
        for (int i = 0; i < width; ++i) {
          const int source = (start + i) / copies_;
          shuffle.indices.emplace_back((start + i) % copies_ == copy ? width + source
                                       : copy == 1                   ? source
                                                                     : i);
        }
        vector = Expr(std::move(shuffle));
      }
      const Guard guard =
          substitute(copies[0].guard, {{name_of(across), (across + start) / copies_}});
      out.emplace_back(
          Store{store.buffer, first + start + across, vector, {}, simplify_guard(guard)});
    }
  }

  void forget_rewrites() {
    rewriters_.clear();
    for (int copy = 0; copy < copies_; ++copy) {
      rewriters_.emplace_back([this, copy](const Expr& e) { return expand(e, copy); });
    }
  }

  [[nodiscard]] Substitution values(int copy) const {
    return {{name_of(variable_),
             start_ + copy * lanes_ + lane_ - (copy + 1 == copies_ ? overlap_ : 0)}};
  }

  [[nodiscard]] Guard mask(int copy) const { return copy + 1 == copies_ ? mask_ : Guard(); }

  /// A local that is declared within the loop has elements for every copy and lane.
  [[nodiscard]] std::optional<Index> private_offset(int64_t buffer, const Index& offset,
                                                    int copy) const {
    const auto size = private_sizes_.find(static_cast<BufferId>(buffer));
    if (size == private_sizes_.end()) return std::nullopt;
    return (offset + size->second * copy) * lanes_ + lane_;
  }

  /// The term of the fold `store`, made neutral in the lanes that are masked. Those lanes load 0,
  /// but exp(0 - max) is not 0.
  [[nodiscard]] Expr masked_term(const Store& store, int copy) const {
    const auto masked = [&](const Expr& e) {
      return select(holds(mask(copy)), e, identity_of(store.combiner.value(), e->dtype));
    };
    const Expr& term = store.value;
    if (mask(copy).empty() || store.combiner != Op::Add || !is_unrounded_product(term))
      return masked(term);
    return in_form(Form::Unrounded, masked(term[0]) * masked(term[1]));
  }

  Store expand(Store store, int copy) {
    const bool has_room = store.combiner && accumulators_.roomy.contains(store.buffer) &&
                          store.guard.empty() && (store.offset - variable_) % lanes_ == 0;
    store.value = rewriters_[copy](store.value);
    store.offset = substitute(store.offset, values(copy));
    store.guard = simplify_guard(substitute(store.guard, values(copy)));
    if (const auto offset = private_offset(store.buffer, store.offset, copy)) {
      store.offset = *offset;
    } else if (has_room) {
      store.value = masked_term(store, copy);
    } else if (store.combiner && accumulators_.partials.contains(store.buffer)) {
      store.value = masked_term(store, copy);
      store.buffer = accumulators_.partials.at(store.buffer);
      store.offset = copy * lanes_ + lane_;
    } else {
      store.guard = joined(std::move(store.guard), mask(copy));
    }
    return store;
  }

  Expr expand(const Expr& original, int copy) {
    if (const auto column = load_by_rows(original, copy)) return *column;
    Expr e = substitute_node(original, values(copy));
    ExprNode node = *e;
    if (e->kind == ExprKind::Load) {
      if (const auto offset = private_offset(e->number, e->indices[0], copy)) {
        node.indices = {*offset};
      } else if (e->lanes > 1) {
        node.guard = joined(std::move(node.guard), mask(copy));
      }
    } else if ((e->kind == ExprKind::SafeIndex || e->kind == ExprKind::SafeDivisor) &&
               e->lanes > 1) {
      node.operands = {select(holds(mask(copy)), e[0], e->kind == ExprKind::SafeIndex ? 0 : 1)};
    } else {
      return e;
    }
    return Expr(std::move(node));
  }

  /// Where copies are adjacent in memory but lanes are far apart, loads a row of copies for each
  /// lane and transposes them.
  [[nodiscard]] std::optional<Expr> load_by_rows(const Expr& e, int copy) const {
    if (e->kind != ExprKind::Load || lanes_ > 1 || copies_ == 1 || e->lanes < copies_ ||
        !e->operands.empty() ||
        std::ranges::any_of(
            e->guard, [&](auto& slack) { return mentions(slack, variable_); }) ||
        private_sizes_.contains(static_cast<BufferId>(e->number))) {
      return std::nullopt;
    }
    const Index across = lane(e->lanes);
    const Index& offset = e->indices[0];
    const Interval stride = interval_of(coefficient_of(offset, across).value_or(INT32_MAX));
    const bool is_reversed = coefficient_of(offset, variable_) == Index(-1);
    if ((coefficient_of(offset, variable_) != Index(1) && !is_reversed) ||
        (stride.min >= -kLongestShuffledStride && stride.max <= kLongestShuffledStride)) {
      return std::nullopt;
    }
    std::vector<Expr> rows;
    for (int row = 0; row < e->lanes; ++row) {
      const Substitution at_row = {{name_of(variable_), start_ + (is_reversed ? copies_ - 1 : 0)},
                                   {name_of(across), row}};
      ExprNode node = *e;
      node.indices = {substitute(offset, at_row) + across};
      node.guard = joined(substitute(e->guard, at_row), {copies_ - 1 - across});
      rows.emplace_back(std::move(node));
    }
    return transposed(std::move(rows))[is_reversed ? copies_ - 1 - copy : copy];
  }

  Index variable_;
  Index start_;
  Index overlap_;
  int lanes_;
  Index lane_;
  int copies_;
  Guard mask_;
  Accumulators accumulators_;
  std::map<BufferId, Index> private_sizes_;
  std::vector<Rewriter> rewriters_;
};

class Vectorizer {
 public:
  Vectorizer(std::vector<Buffer>& buffers, bool avoids_masks)
      : buffers_(buffers), avoids_masks_(avoids_masks) {}

  /// Inner loops go first, so that the body of a loop has only plain loops when it is expanded.
  Block run(Block block) {
    Block out;
    for (Stmt& stmt : block) {
      auto* loop = std::get_if<Loop>(&stmt);
      if (loop) loop->body = run(std::move(loop->body));
      if (loop && !loop->stepping.is_plain()) {
        expand(*loop, out);
      } else {
        out.push_back(std::move(stmt));
      }
    }
    for (Stmt& stmt : out) {
      auto* local = std::get_if<Allocate>(&stmt);
      if (local && padded_.contains(local->buffer))
        local->size = ceil_div(local->size, padded_[local->buffer]) * padded_[local->buffer];
    }
    return out;
  }

 private:
  /// Expands an unrolled loop whose iterations may be repeated. Where more is left than the next
  /// narrower step takes, a step moves back to end with the loop. So 12|8|4|1 runs 19 iterations as
  /// 12 and 8, and not as 12, 4, 1, 1 and 1, whose small tiles would wait on their own latency. For
  /// the same reason, 6|4|1 runs 7 or 8 iterations as 4 and 4.
  static void expand_with_overlap(const Loop& loop, Block& out) {
    const Index& extent = extent_of(loop.variable);
    const std::vector<int>& widths = loop.stepping.copies;
    Index left = extent;
    for (size_t i = 0; i < widths.size(); ++i) {
      const int copies = widths[i];
      const int slack = i + 1 < widths.size() ? copies - widths[i + 1] - 1 : 0;
      Index count = (left + slack * min(extent / copies, 1)) / copies;
      if (const int spare = i == 0 && slack > 0 ? 2 * widths[1] - copies : 0;
          spare > 0 && 2 * spare <= widths[1])
        count = max(count - 1 + min((extent + copies - 1) % copies / spare, 1), 0);
      if (prove_at_most(count, 0)) continue;
      const Index step = variable(name_of(loop.variable), count);
      const Index next = extent - left + (prove_at_most(count, 1) ? 0 : step * copies);
      const Index start = slack > 0 ? min(next, extent - copies) : next;
      out.emplace_back(Loop{step, StepBuilder(loop, {start, copies}).expand(loop.body)});
      left = max(left - count * copies, 0);
    }
  }

  void expand(const Loop& loop, Block& out) {
    const int lanes = loop.stepping.lanes;
    const bool may_overlap = (lanes == 1 || avoids_masks_) && may_repeat(loop.body);
    if (lanes == 1 && may_overlap) return expand_with_overlap(loop, out);
    Block after;
    const Accumulators accumulators{add_partials(loop, out, after), make_room(loop)};
    const auto add_steps = [&](const Index& count, StepRange range) {
      if (prove_at_most(count, 0)) return;
      const Index step = variable(name_of(loop.variable), count);
      if (!prove_at_most(count, 1)) range.start = range.start + step * (range.copies * lanes);
      out.emplace_back(Loop{step, StepBuilder(loop, range, accumulators).expand(loop.body)});
    };
    const Index& extent = extent_of(loop.variable);
    const std::vector<int>& widths = loop.stepping.copies;
    Index left = extent;
    // Whole steps come first, and then a tail whose last vector is masked. If `widths` counts down
    // by ones, only the widest step loops, and one tail step of the right width takes all the rest.
    // With 8 lanes and an extent of 61:
    //
    //   4|1     32, then 8 + 8 + 8, then a tail of one vector with 5 live lanes
    //   3|2|1   24 + 24, then a tail of two vectors, with 8 and 5 live lanes
    //
    // A tail of `copies` vectors runs if its last vector has 1 to 8 live lanes (`in_last`), which
    // is when `fits` is positive. For the 13 left above, 3, 2 and 1 copies give an `in_last` of -3,
    // 5 and 13, and a `fits` of -3, 4 and -4.
    const bool has_every_width =
        lanes > 1 && widths[0] == std::ssize(widths) && extent % lanes != 0;
    for (const int copies : std::span(widths).first(has_every_width ? 1 : widths.size())) {
      add_steps(left / (copies * lanes), {extent - left, copies});
      left = left % (copies * lanes);
    }
    const int widest = has_every_width ? widths[0] : 1;
    for (int copies = widest; lanes > 1 && copies > 0; --copies) {
      const Index in_last = left - (copies - 1) * lanes;
      const Index fits = copies == widest ? in_last : min(in_last, lanes + 1 - in_last);
      const Index runs = min(max(fits, 0), 1);
      const Index overlaps = !may_overlap ? 0 : copies > 1 ? 1 : min(extent / lanes, 1);
      add_steps(min(runs, overlaps), {extent - left, copies, {}, lanes - in_last});
      add_steps(min(runs, 1 - overlaps), {extent - left, copies, {in_last - 1 - lane(lanes)}});
    }
    out.insert(out.end(), after.begin(), after.end());
  }

  /// Pads to whole vectors the locals that the lanes of `loop` fold into side by side, and returns
  /// them. A load cannot take its value straight from a masked store, so a masked fold would stall
  /// at every step.
  std::set<BufferId> make_room(const Loop& loop) {
    const int lanes = loop.stepping.lanes;
    std::set<BufferId> roomy;
    if (extent_of(loop.variable) % lanes == 0) return roomy;
    for (const Stmt& stmt : loop.body) {
      const auto* store = std::get_if<Store>(&stmt);
      if (store == nullptr || !store->combiner || !mentions(store->offset, loop.variable) ||
          buffers_[store->buffer].storage != Storage::Local || declares(loop.body, store->buffer))
        continue;
      roomy.insert(store->buffer);
      padded_[store->buffer] = std::max(padded_[store->buffer], lanes);
    }
    return roomy;
  }

  /// Gives each reduction along a vector loop an accumulator for every copy and lane.
  std::map<BufferId, BufferId> add_partials(const Loop& loop, Block& before, Block& after) {
    std::map<BufferId, BufferId> partials;
    const int lanes = loop.stepping.lanes;
    const int copies = loop.stepping.copies[0];
    for (const Stmt& stmt : loop.body) {
      const auto* store = std::get_if<Store>(&stmt);
      if (lanes == 1 || !store || !store->combiner || mentions(store->offset, loop.variable) ||
          declares(loop.body, store->buffer)) {
        continue;
      }
      const Op combiner = *store->combiner;
      const DType dtype = store->value->dtype;
      const auto partial = static_cast<BufferId>(buffers_.size());
      buffers_.push_back({fmt::format("partial{}", partial), dtype, Storage::Local});
      partials.emplace(store->buffer, partial);
      before.emplace_back(Allocate{partial, copies * lanes});
      std::vector<Expr> terms;
      for (int copy = 0; copy < copies; ++copy) {
        const Index offset = copy * lanes + lane(lanes);
        before.emplace_back(Store{partial, offset, identity_of(combiner, dtype)});
        terms.push_back(load(partial, dtype, {offset}));
      }
      for (size_t i = 0; i + 1 < terms.size(); i += 2)
        terms.push_back(apply(combiner, {terms[i], terms[i + 1]}));
      const Expr total({.kind = ExprKind::FoldLanes,
                        .dtype = dtype,
                        .op = combiner,
                        .operands = {terms.back()}});
      after.emplace_back(Store{store->buffer, store->offset, total, combiner});
    }
    return partials;
  }

  /// Whether running `body` twice is the same as running it once: it changes nothing that it reads,
  /// apart from its own locals.
  [[nodiscard]] bool may_repeat(const Block& body) const {
    std::set<int64_t> read;
    for (const Expr& e : subexpressions(stored_values(body))) {
      if (e->kind == ExprKind::Load) read.insert(e->number);
    }
    std::set<BufferId> own;
    bool may = true;
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* allocate = std::get_if<Allocate>(&stmt)) own.insert(allocate->buffer);
      const auto* store = std::get_if<Store>(&stmt);
      if (store == nullptr || own.contains(store->buffer)) return;
      may = may && !store->combiner && store->value->kind != ExprKind::Update &&
            !read.contains(store->buffer) && buffers_[store->buffer].overwrites < 0;
    });
    return may;
  }

  static bool declares(const Block& block, BufferId buffer) {
    return std::ranges::any_of(block, [&](const Stmt& stmt) {
      const auto* allocate = std::get_if<Allocate>(&stmt);
      return allocate && allocate->buffer == buffer;
    });
  }

  std::vector<Buffer>& buffers_;
  bool avoids_masks_;
  /// The locals whose sizes are to be rounded up, and to a multiple of what.
  std::map<BufferId, int> padded_;
};

}  // namespace

Function vectorize(Function function, const Target& target) {
  // Before AVX-512, a masked store takes a dozen cycles on AMD's processors, or is not there at
  // all.
  const bool avoids_masks = target.vector_bytes < 64;
  function.body = Vectorizer(function.buffers, avoids_masks).run(std::move(function.body));
  return function;
}

}  // namespace braze
