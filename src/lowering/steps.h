#pragma once

// A schedule is a list of steps, each of which changes the loops of one stage. A stage goes by the
// name of its buffer, and a loop by the name of its variable.
//
// `apply_step`, in schedule.h, refuses a step that does not fit its stage. `prove_legal`, in
// legality.h, then refuses a schedule that would change a result. Each step below gives its text
// form, its loops before and after, and when it is legal. docs/architecture.md has a glossary.

#include <string>
#include <variant>
#include <vector>

#include "ir/loops/loops.h"

namespace braze {

/// A place in a stage's loops: just inside `loop`. The default, the root, is outside them all.
/// Stored schedules may give the number of loops around the place, in digits, in place of a name.
struct LoopLevel {
  std::string loop = "root";
};

/// `split $i by 8` cuts a loop in two. The last run of the inner loop may be short.
///
///     for i < N                 for i.o < ceil(N / 8)
///       f(i)             ->       for i.i < min(8, N - 8*i.o)
///                                   f(8*i.o + i.i)
///
/// Legal for a factor from 1 to 2^31 - 1. Both new loops are plain: an earlier `vectorize`,
/// `unroll`, `bind` or `subtotal` of the old loop is lost.
struct Split {
  std::string loop;
  int64_t factor;
};

/// `reorder $j $i` makes these loops the innermost, in this order.
///
///     for i                     for j
///       for j            ->       for i
///         f(i, j)                   f(i, j)
///
/// Legal if each loop stays inside those that its extent depends on, as `i.i` does on `i.o`, and a
/// vectorised reduced loop stays innermost. The reduced loops of a scan must keep their order.
struct Reorder {
  std::vector<std::string> loops;
};

/// `vectorize $i by 8 unrolled 4|1` runs a loop in vectors: several in each step while they fit,
/// and then fewer. On a CPU, one masked vector takes the rest. If the copies count down by ones, as
/// in `3|2|1`, one step takes all that the widest steps leave, and ends in that vector. Without
/// `unrolled`, a step is one vector. This replaces an earlier `vectorize` or `unroll` of the loop.
///
///     for i < N                 while 32 remain:  f(i:i+8) f(i+8:i+16) f(i+16:i+24) f(i+24:i+32)
///       f(i)             ->     while 8 remain:   f(i:i+8)
///                               if any remain:    f(i:N), masked
///
/// Legal if `Unroll` would be, `lanes` is a power of 2 up to 64, and the stage has no other vector
/// loop. A reduced loop has to be innermost. On a GPU, any vector loop has to be innermost and
/// unbound, with at most `lanes` iterations.
struct Vectorize {
  std::string loop;
  int lanes;
  std::vector<int> copies = {1};
};

/// `unroll $i by 2|1` runs several iterations in each step, and jams their inner loops together.
///
///     for i < N                 while 2 remain:  for j: f(i, j) f(i + 1, j)
///       for j            ->     while 1 remains: for j: f(i, j)
///         f(i, j)
///
/// Legal if the `copies` fall strictly to 1, the loop is not parallel, and the code stays within
/// the limit of `check_machine`. On a CPU, no other loop's extent may depend on this loop, and it
/// cannot be a reduced loop of a scan or a scatter. On a GPU, the step only asks NVRTC to unroll.
struct Unroll {
  std::string loop;
  std::vector<int> copies;
};

/// `parallel $j` makes a task of each iteration of the loops down to `level`. Threads take tasks.
///
///     for i                     parallel i, j
///       for j            ->       for k
///         for k                     f(i, j, k)
///           f(i, j, k)
///
/// Legal if every stage has the same tasks and shares those loops, and no task reads what another
/// writes. The loops cannot be vectorised, unrolled or bound, or have extents that depend on other
/// loops. Nor can they be reduced, except in a GPU's scatter, whose updates are atomic.
struct Parallel {
  LoopLevel level;
};

/// `spread $j in runs of 12` lets a run cut each task into parts along a loop, if it has too few
/// tasks for its threads. A part is a multiple of `run` iterations. Every stage that has the loop
/// is cut, and any other stage runs whole in each part.
///
///     parallel i                parallel i, part
///       for j < N        ->       for j in the part
///         f(i, j)                   f(i, j)
///
/// Legal on a CPU, once in a schedule, if the loop is neither reduced nor parallel in any stage,
/// and no iteration reads what another writes. Each stage that writes an output must have the loop.
struct Spread {
  std::string loop;
  int run;
};

/// `share $i` fuses the loops down to `level` with those of the stage before, as Halide's
/// `compute_with` does. A local then needs only the elements of one iteration.
///
///     for i                     for i
///       for j: f(i, j)   ->       for j: f(i, j)
///     for i                       for j: g(i, j)
///       for j: g(i, j)
///
/// Legal if both stages have those loops, stepped and bound alike, and `g` reads only what the same
/// iteration of them writes. So a reduction's reader cannot share its reduced loop, except with
/// `Online`. A scan is the opposite: its reader has to share all of its loops.
struct Share {
  LoopLevel level;
};

/// `subtotal $k.i` folds each run of a loop apart, as Halide's `rfactor` does. A long sum then
/// drifts less, and the part can stay in registers.
///
///     for k.o                   for k.o
///       for k.i          ->       part = 0
///         sum += x                for k.i: part += x
///                                 sum += part
///
/// Legal if the loop is reduced. The stage must not be a scan, whose reader needs every running
/// total.
struct Subtotal {
  std::string loop;
};

/// `online over $k.o` takes a maximum, and the sums that depend on it, in one pass over blocks. A
/// block is skipped if positions alone make its scores all minus infinity.
///
///     for k: peak = max(..)     for k.o
///     for k: total +=    ->       old = peak; for k.i: peak = max(peak, score)
///       exp(score - peak)         part = 0; for k.i: part += exp(score - peak)
///                                 total = total * exp(old - peak) + part
///
/// Legal on the peak of a fold in the form of `ir/kernel/online_fold.h`, where `loop` is the peak's
/// outermost reduced loop. The peak and the sums have to share `loop`. The peak needs exactly
/// one `Subtotal`, on its next reduced loop. So does a sum, or else none: it is then rescaled
/// first, and takes the block's terms directly.
struct Online {
  std::string loop;
};

/// `skip idle $k.o` skips the blocks that add nothing to any fold over the loop. Where positions
/// cannot tell, a new stage at the start of each block reads the mask. Its loops start out plain
/// and unshared.
///
///     for k.o                   for k.o
///       for k.i          ->       for k.i: live = max(live, mask[k])
///         s += mask[k] ? x : 0    if live: for k.i: s += mask[k] ? x : 0
///
/// Legal if the loop is reduced, and every stage that has it shares it. A test needs a CPU, and
/// plain loops around it. The step comes before any `Keep` of the mask.
struct Skip {
  std::string loop;
};

/// `read w0 ahead in 4 steps of $i` prefetches the next panel of a packed constant, while each step
/// of `loop` reads the present one. The first `passes` steps each fetch a part.
///
///     for p                     for p
///       for i            ->       for i
///         f(i, w0[p])               prefetch quarter min(i, 3) of w0[p + 1]
///                                   f(i, w0[p])
///
/// Legal on a CPU, if the stage loads `buffer` and `passes` is at least 1. It changes no result.
struct ReadAhead {
  std::string buffer;
  std::string loop;
  int passes;
};

/// `stream in1 16 steps of $j ahead` prefetches, in each iteration of `loop`, the lines of `buffer`
/// that a later iteration reads. It is for an operand that comes from memory and is read once.
///
///     for j                     for j
///       for d            ->       prefetch in1[j + 16, :]
///         f(in1[j, d])            for d: f(in1[j, d])
///
/// Legal on a CPU, if the stage loads `buffer`. It changes no result, and does nothing unless the
/// loop walks the buffer at a fixed stride.
struct Stream {
  std::string buffer;
  std::string loop;
  int distance;
};

/// `keep %3 before out0 at $i` gives subexpression number `value` a stage of its own, ahead of the
/// stage `before`, as Halide's `compute_at` and TVM's `cache_read` do. The new stage has this
/// stage's loops down to `level`, and any others that the value depends on. Those loops start out
/// plain and unshared. This stage, and later ones that have those loops, then load the value.
///
///     for i                     for i: kept[i] = 1 / s[i]
///       for j            ->     for i
///         x[i, j] * (1 / s[i])    for j: x[i, j] * kept[i]
///
/// Legal if `before` is not after this stage, and comes after every stage that the value reads. The
/// value cannot be a checked divisor: see `can_keep`.
struct Keep {
  int value;
  std::string before;
  LoopLevel level;
};

/// `pack w0` stores a constant, at compile time, in the order that the loops read it, but with a
/// vector loop last.
///
///     for j.o, k, j.i           for j.o, k, j.i
///       w0[k, 8*j.o + j.i]  ->    w0[j.o, k, j.i]
///
/// Legal on a CPU, if this is the kernel's only load of the constant, the load is neither guarded
/// nor gathered, and its start, strides and loop bounds are numbers. Every variant of a kernel has
/// to pack alike.
struct Pack {
  std::string buffer;
};

/// `multiply $k with vpdpbusd.u8.s8` makes each iteration of a product's loop take a word of either
/// operand, and multiply them by one of `dot_instructions()`. The loop keeps its name. Neighbouring
/// elements of a parameter load as one word, and any others are put together by shifts.
///
///     for k < K                 for k < ceil(K / 4)
///       sum += a[k] * b[k]  ->    sum += dot(a[4*k : 4*k + 4], b[4*k : 4*k + 4])
///
/// Legal on a CPU that has the instruction, if the loop is reduced and the stage is a contraction
/// of elements that are widened from the instruction's types. The new loop is plain.
struct MultiplyWith {
  std::string loop;
  std::string instruction;
};

/// `inline` removes a stage, and computes its value wherever it is read.
///
///     for i: t[i] = exp(x[i])   ->     for i: y[i] = exp(x[i]) + 1
///     for i: y[i] = t[i] + 1
///
/// Legal if the stage fills a local and reduces nothing, and its readers load the local at the very
/// subscripts that it stores. So `inline` comes before steps that split their loops differently.
struct Inline {};

/// `collapse $i $j` makes one loop of several, and names it after them all.
///
///     for i < M                 for i_j < M*N
///       for j < N        ->       f(i_j / N, i_j % N)
///         f(i, j)
///
/// Legal for two or more neighbouring loops, named from the outside in, and all reduced or all not.
/// Their extents cannot depend on each other. If they index a local, its stage and its readers all
/// collapse them alike, in that order. The new loop is plain.
struct Collapse {
  std::vector<std::string> loops;
};

/// `run in 4 teams of 32` makes the kernel a GPU's. Each task runs on a team of threads, and a
/// block holds some teams. The step applies to the whole kernel, whichever stage it names. In
/// `run in 4 interleaved teams of 32`, neighbouring threads belong to different teams.
///
///     parallel i                for each of 4 teams in a block, i = 4*block + team
///       f(i)             ->       all 32 threads of the team: f(i)
///
/// Legal only for a GPU, where it is required. Both numbers are powers of 2, and a block has 32 to
/// 1,024 threads. A team of more than a warp is alone in its block, unless teams are interleaved,
/// and a block has at most 32 interleaved teams. Every local needs a fixed size.
struct RunIn {
  Team team;
};

/// `bind $j to 32 threads 1 apart` deals a loop's iterations to the threads of a team.
///
///     for j < N          ->     for j = thread; j < N; j += 32
///       f(j)                      f(j)
///
/// If the loop is reduced, those threads combine their results afterwards. Threads that no bound
/// loop tells apart compute the same values, and the first of them stores them.
///
/// Legal if the loop is neither parallel nor vectorised, and:
/// - counts and strides are powers of 2, and no two bound loops of the stage take the same bits of
///   a thread's number.
/// - at most one of them is reduced. It then takes the whole team or lies within a warp. Any
///   loops around the reduction are unbound, and need a team of whole warps.
/// - a local that is not in shared memory is read only by the thread that wrote it. So its readers
///   bind an unreduced loop alike, and that loop has at most one iteration for each thread.
/// - if it is a reduced loop of a scan or a scatter, it has at most one iteration for each thread
///   of the whole team, and teams are not interleaved.
struct Bind {
  std::string loop;
  ThreadBinding binding;
};

/// `publish, padded by 1` puts a stage's result in the team's shared memory, with `padding` unused
/// elements after each row. Barriers are added wherever they are needed. `publish, swizzled` wastes
/// no memory: it rotates each row's pieces of 16 bytes, so that a column of 8 pieces covers all the
/// banks.
///
///     t[32, 32] = f(..)         shared t[32, 33] = f(..)
///     g(t)               ->     barrier
///                               g(t)
///
/// Legal on a GPU whose blocks hold one team each, if the stage fills a local and reduces nothing.
/// The stage cannot share a bound loop with its readers.
struct Publish {
  int padding = 0;
  bool is_swizzled = false;
};

/// `pad $i.i to 64` gives a loop a fixed length in every stage, so that all threads stay in step.
/// In the extra iterations, loads give 0, nothing is stored, and folds take their identity.
///
///     for i.i < n               for i.i < 64
///       y[i.i] = x[i.i]  ->       if i.i < n: y[i.i] = x[i.i]
///
/// Legal on a GPU, if the loop is surely no longer than `length`, and the kernel is no scan or
/// scatter. It comes after any `Online`, and before any step that splits the loop.
struct Pad {
  std::string loop;
  int64_t length;
};

/// `pipeline $k.o by 3` runs a published stage two iterations ahead of its readers, in three copies
/// of its shared memory. A plain copy of 16 bytes then takes no registers, and no thread waits for
/// it.
///
///     for k.o                   start t[0], t[1]
///       t = x[k.o]       ->     for k.o
///       barrier                   await t[k.o % 3]; barrier
///       f(t)                      start t[(k.o + 2) % 3] = x[k.o + 2]
///       barrier                   f(t[k.o % 3])
///
/// Legal if the stage reads no local, and `loop` is plain, and is the innermost loop that the stage
/// shares with its readers. Pipelined stages come first within the loop, and have one `depth`.
struct Pipeline {
  std::string loop;
  int depth;
};

/// `tensorize with m16n8k16.row.col.f32.f16.f16.f32` replaces a contraction's five innermost loops
/// by one of `matrix_instructions()`. Without the step, those loops are its definition.
///
///     for i.o < 2
///       for i.i < 8, on 8 threads 4 apart
///         for j.o < 4, on 4 threads 1 apart        ->     sum += left * right, by the warp
///           for j.i < 2
///             for k < 16: sum[i, j] += left[i, k] * right[k, j]
///
/// Legal if the loops are those above, and every thread of a warp runs the loops around them. Each
/// operand is a local that is not published, and whose stage binds its loops so that each thread
/// computes the cells that `cells_of` gives it.
struct Tensorize {
  std::string instruction;
};

/// `load fragments` replaces the five innermost loops of a copy from shared memory by `ldmatrix`.
///
///     for a < 2, b < 2
///       for g < 8, on 8 threads 4 apart            ->     4 registers = 32 lines, by the warp
///         for m < 4, on 4 threads 1 apart
///           for e < the elements in 4 bytes: kept[..] = shared[..]
///
/// Legal if the loops are those above, and every thread of a warp runs the loops around them. The
/// loops `m` and `e` together walk an aligned line of 16 bytes. For halves, `g` may do so instead.
struct LoadFragments {};

// The last three steps assume something about a run's sizes. The kernel then needs a later variant
// that assumes nothing.

/// `align $j to 4` assumes what it takes for each run of `lanes` iterations to be one aligned
/// access, in every stage: that the buffers are aligned, and that strides are multiples of `lanes`.
///
///     for j < N                 if N % 4 == 0
///       x[i*N + j]       ->       for j < 4*(N/4): x[i*4*(N/4) + j]
///
/// Legal on a GPU, if `lanes` is a power of 2.
struct Align {
  std::string loop;
  int lanes;
};

/// `limit $j to 256` assumes that a loop has at most this many iterations, in every stage. The loop
/// then has a fixed bound, so its locals can be registers.
///
///     for j < N          ->     if N <= 256: for j < min(N, 256)
///
/// Legal if the loop's extent depends on no other loop.
struct Limit {
  std::string loop;
  int64_t most;
};

/// `when $i runs 16 to 63 times` keeps the schedule for those sizes, and changes no loop.
///
///     for i < N          ->     if 16 <= N <= 63: for i < N
///
/// Legal if the loop's extent depends on no other loop.
struct When {
  std::string loop;
  int64_t least;
  int64_t most;
};

using Action =
    std::variant<Split, Reorder, Vectorize, Unroll, Parallel, Spread, Share, Subtotal, Online, Skip,
                 ReadAhead, Stream, Keep, Pack, MultiplyWith, Inline, Collapse, RunIn, Bind,
                 Publish, Pad, Pipeline, Tensorize, LoadFragments, Align, Limit, When>;

struct Step {
  std::string stage;
  Action action;
};

using Schedule = std::vector<Step>;

std::string to_string(const Step& step);
std::string to_string(const Schedule& schedule);
/// The reverse of `to_string`. Throws Error for any other text.
Step parse_step(std::string_view text);

}  // namespace braze
