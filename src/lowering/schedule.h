#pragma once

// A schedule is a list of steps, each of which changes the loops of one stage. Stages go by the
// names of their buffers, and loops by those of their variables.

#include <string>
#include <variant>
#include <vector>

#include "ir/loops/loops.h"

namespace braze {

/// `loop` becomes `loop.o` and, within it, `loop.i` of at most `factor` iterations.
struct Split {
  std::string loop;
  int64_t factor;
};

/// These loops become the innermost, in this order.
struct Reorder {
  std::vector<std::string> loops;
};

/// Vectorises or unrolls `loop`.
struct Tile {
  std::string loop;
  Tiling tiling;
};

/// The first `depth` loops become tasks. Every stage has to share them.
struct Parallel {
  int depth;
};

/// The first `depth` loops are one with those of the stage before.
struct Share {
  int depth;
};

/// Each run of the reduced `loop` is summed apart, and then added in: a long sum drifts less.
struct Subtotal {
  std::string loop;
};

/// The stage is the peak of an attention kernel, and the reduced `loop` walks blocks of keys. The
/// weights within it are taken against the peak so far, and their sums decay whenever that rises.
/// Blocks whose scores are provably all minus infinity are skipped.
struct Online {
  std::string loop;
};

/// Each step of `loop` reads the same panel of the packed `buffer`. The first `passes` of them also
/// fetch the next panel into the cache.
struct ReadAhead {
  std::string buffer;
  std::string loop;
  int passes;
};

/// Subexpression number `value` gets a stage of its own, ahead of stage `before`; this stage and
/// later ones read it from there. It has this stage's first `depth` loops, and others that it
/// needs.
struct Keep {
  int value;
  std::string before;
  int depth;
};

/// The constant `buffer`, which only this stage loads, is stored in the order that it is read.
struct Pack {
  std::string buffer;
};

/// The stage, which reduces nothing, is computed wherever it is read.
struct Inline {};

/// These neighbouring loops become one, named after all of them: `$i` and `$j` give `$i_j`.
struct Collapse {
  std::vector<std::string> loops;
};

/// The members of the team share the iterations of `loop`.
struct Bind {
  std::string loop;
  Binding binding;
};

/// The stage's result goes to the team's shared memory, with `padding` elements after each row.
struct Publish {
  int padding;
};

/// In every stage, assumes what it takes for each run of `lanes` iterations of `loop` to be one
/// aligned access: that strides which depend on symbols are multiples of it.
struct Align {
  std::string loop;
  int lanes;
};

/// In every stage, assumes that `loop` has at most this many iterations.
struct Limit {
  std::string loop;
  int64_t most;
};

/// Keeps the schedule for when the iterations of `loop` are within this range, and changes no loop.
struct When {
  std::string loop;
  int64_t least;
  int64_t most;
};

/// A `Team` is for the whole kernel, and makes it a GPU's.
struct Step {
  std::string stage;
  std::variant<Split, Reorder, Tile, Parallel, Share, Subtotal, Online, ReadAhead, Keep, Pack,
               Inline, Collapse, Team, Bind, Publish, Align, Limit, When>
      action;
};

using Schedule = std::vector<Step>;

std::string to_string(const Step& step);
std::string to_string(const Schedule& schedule);
/// The reverse of `to_string`. Throws Error for any other text.
Step parse_step(std::string_view text);

struct NestLoop {
  Index variable;
  bool is_reduced = false;
  Tiling tiling = {};
  bool subtotals = false;
  Binding binding = {};
  /// An iteration has no effect where this is at least 0.
  std::optional<Index> idle = {};
};

/// A stage in terms of its loops' variables.
struct Statement {
  Stage stage;
  std::vector<NestLoop> loops;
  int shared_depth = 0;
  int parallel_depth = 0;
  /// Set if the result is in shared memory.
  std::optional<int> padding = {};
  /// Of a maximum: readers within its reduced loops see it so far.
  bool is_running = false;
  /// Of a sum: the running maximum that its terms are relative to.
  std::optional<BufferId> relative_to = {};
  std::vector<Prefetch> prefetches = {};

  /// The depth of the outermost reduced loop, or else the number of loops.
  [[nodiscard]] int first_reduced() const;
};

/// A kernel part of the way through a schedule.
struct Nest {
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<Statement> statements;
  std::vector<Packing> packings;
  std::optional<Team> team = {};
  /// What the steps have assumed.
  Precondition precondition = {};

  [[nodiscard]] const std::string& name_of(const Statement& statement) const {
    return buffers[statement.stage.buffer].name;
  }
  /// How many loops enclose both statements, where `first` is not after `second`.
  [[nodiscard]] int common_depth(size_t first, size_t second) const;
};

/// One stage after another, each with its own loops.
Nest unscheduled(const Kernel& kernel);
/// Throws Error for a step that does not fit. Whether the result is legal is `prove_legal`'s to
/// say.
void apply_step(const Step& step, Nest& nest);
Nest replay(const Kernel& kernel, const Schedule& schedule);

/// A masked lane reads 0 from a local, so a divisor's check has to stay with its division.
inline bool can_keep(const Expr& value) { return value->kind != ExprKind::SafeDivisor; }

/// The name of the loop that `step` makes.
std::string collapsed_name(const Collapse& step);

/// The layout that `Pack` would give the constant that `load` reads, if it can.
std::optional<Packing> find_packing(const Nest& nest, const Statement& statement, const Expr& load);

}  // namespace braze
