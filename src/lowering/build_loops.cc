#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/diagnostics.h"
#include "ir/kernel/online_fold.h"
#include "lowering/block_prover.h"
#include "lowering/fragments.h"
#include "lowering/passes.h"
#include "lowering/pipelining.h"
#include "lowering/radix_sort.h"
#include "lowering/storage.h"
#include "lowering/streaming.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// The bytes of a product's right operand that cannot have stayed in the cache since the last run.
/// With few rows, reading those takes most of the time. `extents` are those of the stage's loops.
Index uncached_bytes(const Nest& nest, const ScheduledStage& product, const Shape& extents) {
  constexpr int64_t kCachedBytes = 512 << 10;
  const std::vector<Expr> reads = loads_of(product.stage.value);
  if (reads.empty() || nest.buffers[reads.back()->number].storage == Storage::Local) return 0;
  Index bytes = size_of(reads.back()->dtype);
  for (size_t i = 0; i < extents.size(); ++i) {
    if (mentions(reads.back(), product.loops[i].variable)) bytes = bytes * extents[i];
  }
  return max(bytes - kCachedBytes, 0);
}

/// The kernel's cycles on one core, as a formula of its sizes. The runtime decides from this how
/// many threads a launch is worth.
Index estimate_cycles(const Nest& nest, const MachineModel& machine) {
  // An index is a whole number, so the sum counts fractions of a cycle.
  constexpr int kTicksPerCycle = 16;
  Index ticks = 0;
  for (const ScheduledStage& scheduled : nest.stages) {
    int64_t cost = std::llround(step_cycles(scheduled.stage, machine) * kTicksPerCycle);
    // An extent that depends on outer loops is taken at their first iteration.
    Substitution first;
    Shape extents;
    for (const NestLoop& loop : scheduled.loops) {
      extents.push_back(substitute(extent_of(loop.variable), first));
      first.emplace(name_of(loop.variable), 0);
      cost = (cost + loop.stepping.lanes - 1) / loop.stepping.lanes;
    }
    ticks = ticks + product(extents) * cost;
    if (scheduled.stage.is_contraction() && !nest.team) {
      ticks = ticks + uncached_bytes(nest, scheduled, extents) *
                          static_cast<int64_t>(kTicksPerCycle / machine.bytes_per_cycle);
    }
  }
  return ticks / kTicksPerCycle;
}

/// The value that `stage` stores or folds. A contraction is one operator, so its multiplications
/// need not round before they are added.
Expr term_of(const Stage& stage) {
  return stage.is_contraction() && stage.value.is(Op::Mul) ? in_form(Form::Unrounded, stage.value)
                                                           : stage.value;
}

/// Whether the stage is a plain sum of floats, of so many subtotals that their total may drift.
bool adds_many_subtotals(const ScheduledStage& scheduled) {
  constexpr int64_t kFewSubtotals = 128;
  const Stage& stage = scheduled.stage;
  if (stage.combiner != Op::Add || !is_float(stage.value->dtype) || stage.is_contraction() ||
      scheduled.relative_to) {
    return false;
  }
  Index count = 1;
  for (const NestLoop& loop : scheduled.loops) {
    if (loop.subtotals) return !prove_at_most(count, kFewSubtotals);
    if (loop.is_reduced) count = count * extent_of(loop.variable);
  }
  return false;
}

/// The part of `term` that `total + term` rounds away, or 0 if that sum is not finite.
Expr lost_in_sum(const Expr& total, const Expr& term) {
  const Expr lost = term - ((total + term) - total);
  return select(less(apply(Op::Abs, {lost}), INFINITY), lost, 0);
}

/// Whether the stage only copies vectors to shared memory, which need not pass through registers.
bool is_asynchronous(const ScheduledStage& scheduled) {
  const Expr& value = scheduled.stage.value;
  return scheduled.published && value->kind == ExprKind::Load && !scheduled.loops.empty() &&
         scheduled.loops.back().stepping.lanes * size_of(value->dtype) == kVectorAlignment;
}

struct Element {
  BufferId buffer;
  Index offset;
};

void append(Block& block, const Block& more) {
  block.insert(block.end(), more.begin(), more.end());
}

class LoopBuilder {
 public:
  explicit LoopBuilder(const Nest& nest) : nest_(nest), buffers_(nest.buffers) {
    for (size_t place = 0; place < nest.stages.size(); ++place) {
      const BufferId buffer = nest.stages[place].stage.buffer;
      if (buffers_[buffer].storage == Storage::Local)
        folds_.emplace(buffer, fold_storage(nest, place));
      targets_.push_back({buffer, offset_of(nest.stages[place].stage)});
    }
  }

  Function build() && {
    const ScheduledStage& first = nest_.stages[0];
    Axes tasks;
    for (int depth = 0; depth < first.parallel_depth; ++depth)
      tasks.push_back(first.loops[depth].variable);
    Block body = block(0, nest_.stages.size(), first.parallel_depth);
    if (nest_.team) check_sizes_are_fixed(body);
    return {nest_.name,
            std::move(buffers_),
            std::move(tasks),
            std::move(body),
            nest_.packings,
            estimate_cycles(nest_, nest_.team ? kGpuModel : kCpuModel),
            0,
            nest_.team,
            {simplify_guard(nest_.precondition.sizes), nest_.precondition.is_aligned}};
  }

 private:
  /// Throws Error for a local of symbolic size, since a GPU has no scratch memory to put it in.
  void check_sizes_are_fixed(const Block& body) const {
    for_each_stmt(body, [&](const Stmt& stmt) {
      const auto* local = std::get_if<Allocate>(&stmt);
      if (local == nullptr || local->size.constant()) return;
      refuse("the schedule of kernel {} keeps {} elements of {}, but a GPU needs a fixed number",
             nest_.name, local->size, buffers_[local->buffer].name);
    });
  }

  /// The statements of stages [begin, end), which share their first `depth` loops.
  Block block(size_t begin, size_t end, int depth) {
    Block out;
    std::vector<size_t> published;
    for (const auto& [buffer, fold] : folds_) {
      if (fold.depth != depth || fold.producer < begin || fold.producer >= end) continue;
      const bool is_shared = nest_.stages[fold.producer].published.has_value();
      out.emplace_back(Allocate{buffer, fold.size(), std::nullopt, is_shared});
      if (is_shared) published.push_back(fold.producer);
    }
    // A barrier has already followed the stages before index `visible`.
    size_t visible = begin;
    // A test of idle blocks, and how many statements come before those that it guards.
    std::optional<std::pair<Expr, ptrdiff_t>> test;
    while (begin < end) {
      size_t next = begin + 1;
      while (next < end && nest_.stages[next].shared_depth > depth) ++next;
      if (std::ranges::any_of(published, [&](size_t producer) {
            // A pipelined loop has its own barrier.
            return producer >= visible && producer < begin && is_read(producer, begin, next);
          })) {
        if (std::ranges::any_of(published,
                                [&](size_t p) { return is_asynchronous(nest_.stages[p]); }))
          append(out, {Commit{}, Await{0}});
        out.emplace_back(Barrier{});
        visible = begin;
      }
      const ScheduledStage& scheduled = nest_.stages[begin];
      const Stage& stage = scheduled.stage;
      if (stage.is_sort() && depth == scheduled.first_reduced()) {
        const auto store = [&](Expr place) {
          return Store{stage.buffer, stage.subscripts[0], std::move(place)};
        };
        append(out, radix_sort(stage.reduced[0], stage.value, store, buffers_));
      } else if (works_on_fragments(scheduled) &&
                 depth + kFragmentLoops == std::ssize(scheduled.loops)) {
        add_instruction(begin, next, depth, out);
      } else if (depth == std::ssize(scheduled.loops)) {
        // Prefetches go first in the block. Between stores they would break up a register tile.
        out.insert(out.begin(), scheduled.prefetches.begin(), scheduled.prefetches.end());
        out.emplace_back(Store{targets_[begin].buffer, targets_[begin].offset,
                               flat_(term_of(scheduled.stage)), scheduled.stage.combiner,
                               scheduled.guard, is_asynchronous(scheduled)});
      } else {
        add_loop(begin, next, depth, out);
      }
      if (scheduled.tests_at == depth) test = {less(0, flat_(result_of(stage))), std::ssize(out)};
      begin = next;
    }
    if (test) {
      Block rest(out.begin() + test->second, out.end());
      out.erase(out.begin() + test->second, out.end());
      out.emplace_back(Loop{variable("$tested", 1), std::move(rest), {}, {}, test->first});
    }
    // Without a barrier, the next iteration would overwrite shared memory that other threads are
    // still reading.
    if (!published.empty() && depth > nest_.stages[0].parallel_depth) out.emplace_back(Barrier{});
    return out;
  }

  [[nodiscard]] bool is_read(size_t producer, size_t begin, size_t end) const {
    return std::ranges::any_of(std::span(nest_.stages).subspan(begin, end - begin),
                               [&](const ScheduledStage& reader) {
                                 return reads(reader.stage, nest_.stages[producer].stage.buffer);
                               });
  }

  void add_instruction(size_t place, size_t end, int depth, Block& out) {
    const ScheduledStage& scheduled = nest_.stages[place];
    if (end > place + 1) refuse("{} shares the loops of its instruction", nest_.name_of(scheduled));
    if (scheduled.stage.combiner && scheduled.first_reduced() >= depth)
      start_reduction(place, depth, out, out);
    if (is_rescaled_at(scheduled, depth)) rescale(place, depth, out);
    out.push_back(fragment_statement(scheduled, targets_[place].buffer, targets_[place].offset,
                                     flat_(scheduled.stage.value)));
  }

  void add_loop(size_t begin, size_t end, int depth, Block& out) {
    Block after;
    const std::vector<Element> outer_targets = targets_;
    std::optional<Index> idle;
    for (size_t place = begin; place < end; ++place) {
      const ScheduledStage& scheduled = nest_.stages[place];
      const NestLoop& loop = scheduled.loops[depth];
      if (loop.idle) idle = loop.idle;
      if (!scheduled.stage.combiner) continue;
      if (depth == scheduled.first_reduced()) start_reduction(place, depth, out, after);
      if (scheduled.stage.is_scan() && loop.binding.is_bound())
        start_members(scheduled, depth, out);
      if (loop.subtotals) start_subtotal(place, depth, out, after);
      if (is_rescaled_at(scheduled, depth)) rescale(place, depth, out);
    }
    size_t rest = begin;
    while (nest_.stages[rest].pipelined_loop() == depth) ++rest;
    const NestLoop& loop = nest_.stages[begin].loops[depth];
    Block body = block(rest, end, depth + 1);
    for (size_t place = begin; place < end; ++place) {
      const Block hints = prefetches_of(nest_, nest_.stages[place], depth);
      body.insert(body.begin(), hints.begin(), hints.end());
    }
    if (idle) body = {Loop{variable("$live", min(max(-*idle, 0), 1)), std::move(body)}};
    Loop whole{loop.variable, std::move(body), loop.stepping, loop.binding};
    if (rest == begin) {
      out.emplace_back(std::move(whole));
    } else {
      append(out, pipelined(block(begin, rest, depth + 1), std::move(whole), loop.pipeline_depth,
                            idle ? holds_from(*idle, loop.variable) : std::nullopt));
    }
    append(out, after);
    targets_ = outer_targets;
  }

  /// Whether the stage is an online sum with no subtotal, whose work on a block starts at `depth`.
  static bool is_rescaled_at(const ScheduledStage& scheduled, int depth) {
    return scheduled.relative_to && depth == scheduled.first_reduced() + 1 &&
           std::ranges::none_of(scheduled.loops, &NestLoop::subtotals);
  }

  void rescale(size_t place, int depth, Block& before) {
    const ScheduledStage& scheduled = nest_.stages[place];
    const Expr decay = load(decay_.buffer, scheduled.stage.value->dtype, {decay_.offset});
    const auto& [buffer, offset] = targets_[place];
    append(before, over_elements(scheduled, depth, {Store{buffer, offset, decay, Op::Mul}}));
  }

  void start_reduction(size_t place, int depth, Block& before, Block& after) {
    const ScheduledStage& scheduled = nest_.stages[place];
    const Stage& stage = scheduled.stage;
    const Expr identity = identity_of(*stage.combiner, stage.value->dtype);
    const Index size = product(folds_.at(stage.buffer).shape);
    append(before,
           over_elements(scheduled, depth, {Store{stage.buffer, offset_of(stage), identity}}));
    if (scheduled.is_running)
      decay_ = {add_local("decay", identity->dtype, size, before), offset_of(stage)};
    if (adds_many_subtotals(scheduled)) {
      const Element lost{add_local("lost", identity->dtype, size, before), offset_of(stage)};
      append(before, over_elements(scheduled, depth, {Store{lost.buffer, lost.offset, identity}}));
      lost_.insert_or_assign(stage.buffer, lost);
    }
    const ThreadBinding threads = scheduled.folding_threads();
    if (threads.is_bound() && stage.is_scan()) {
      carry_ = add_scalar("carry", identity, before);
    } else if (threads.is_bound() && !scheduled.is_running) {
      after.emplace_back(Combine{stage.buffer, size, *stage.combiner, threads});
    }
  }

  void start_subtotal(size_t place, int depth, Block& before, Block& after) {
    const ScheduledStage& scheduled = nest_.stages[place];
    const Stage& stage = scheduled.stage;
    const DType dtype = stage.value->dtype;
    const FoldedStorage fold = fold_subtotal(nest_, place, depth);
    const Element part{add_local("subtotal", dtype, product(fold.shape), before),
                       fold.offset(stage.subscripts)};
    const Element whole = std::exchange(targets_[place], part);
    const auto read = [&](const Element& x) { return load(x.buffer, dtype, {x.offset}); };
    const auto lost = lost_.find(whole.buffer);
    const Expr start =
        lost == lost_.end() ? identity_of(*stage.combiner, dtype) : read(lost->second);
    append(before, over_elements(scheduled, depth, {Store{part.buffer, part.offset, start}}));

    Block merge = {Store{whole.buffer, whole.offset, read(part), stage.combiner}};
    if (lost != lost_.end()) {
      merge.insert(merge.begin(), Store{lost->second.buffer, lost->second.offset,
                                        lost_in_sum(read(whole), read(part))});
    } else if (scheduled.is_running) {
      const Expr peak = apply(Op::Max, {read(whole), read(part)});
      merge = {Store{decay_.buffer, decay_.offset, rescaling(scheduled.weight, read(whole), peak)},
               Store{whole.buffer, whole.offset, peak}};
    } else if (scheduled.relative_to) {
      merge = {Store{whole.buffer, whole.offset, fma(read(whole), read(decay_), read(part))}};
    }
    Block wrapped = over_elements(scheduled, depth, std::move(merge));
    // The threads that share a row have to weigh their keys against one peak.
    if (const ThreadBinding threads = scheduled.folding_threads();
        scheduled.is_running && threads.is_bound())
      wrapped.insert(wrapped.begin(), Combine{part.buffer, fold.size(), Op::Max, threads});
    after.insert(after.begin(), wrapped.begin(), wrapped.end());
  }

  /// In a team's scan, each thread first folds its own steps. A `Prefix` then gives each thread the
  /// value to start from.
  void start_members(const ScheduledStage& scheduled, int depth, Block& out) {
    const Stage& stage = scheduled.stage;
    const BufferId part = add_scalar("part", identity_of(*stage.combiner, stage.value->dtype), out);
    Stmt fold = Store{part, 0, stage.value, stage.combiner};
    for (int level = static_cast<int>(scheduled.loops.size()) - 1; level >= depth; --level) {
      const NestLoop& loop = scheduled.loops[level];
      fold = Loop{loop.variable, {std::move(fold)}, loop.stepping, loop.binding};
    }
    out.push_back(std::move(fold));
    out.emplace_back(Prefix{stage.buffer, part, carry_, *stage.combiner});
  }

  BufferId add_local(const char* name, DType dtype, const Index& size, Block& out) {
    const auto buffer = static_cast<BufferId>(buffers_.size());
    buffers_.push_back({fmt::format("{}{}", name, buffer), dtype, Storage::Local});
    out.emplace_back(Allocate{buffer, size});
    return buffer;
  }

  BufferId add_scalar(const char* name, const Expr& value, Block& out) {
    const BufferId buffer = add_local(name, value->dtype, 1, out);
    out.emplace_back(Store{buffer, 0, value});
    return buffer;
  }

  /// `body` within those loops of `scheduled`, from `depth` on, that are not reduced.
  static Block over_elements(const ScheduledStage& scheduled, int depth, Block body) {
    for (int level = static_cast<int>(scheduled.loops.size()) - 1; level >= depth; --level) {
      const NestLoop& loop = scheduled.loops[level];
      if (!loop.is_reduced)
        body = {Loop{loop.variable, std::move(body), loop.stepping, loop.binding}};
    }
    return body;
  }

  [[nodiscard]] Index offset_of(const Stage& stage) const {
    const auto fold = folds_.find(stage.buffer);
    return fold == folds_.end() ? stage.subscripts[0] : fold->second.offset(stage.subscripts);
  }

  const Nest& nest_;
  std::vector<Buffer> buffers_;
  std::map<BufferId, FoldedStorage> folds_;
  /// For each stage, where it stores at present.
  std::vector<Element> targets_;
  /// For each total of many subtotals, the error that its last addition rounded away. The next
  /// subtotal starts from that error, as in Kahan's method.
  std::map<BufferId, Element> lost_;
  /// The factor, exp(old peak - new peak), by which an online softmax rescales its sums after each
  /// block.
  Element decay_ = {-1, 0};
  /// What a team's scan has folded in its rounds so far.
  BufferId carry_ = -1;
  Rewriter flat_{[this](const Expr& e) {
    const auto fold = folds_.find(static_cast<BufferId>(e->number));
    if (e->kind != ExprKind::Load || fold == folds_.end()) return e;
    return load(fold->first, e->dtype, {fold->second.offset(e->indices)});
  }};
};

}  // namespace

Function build_loops(const Nest& nest) { return LoopBuilder(nest).build(); }

}  // namespace braze
