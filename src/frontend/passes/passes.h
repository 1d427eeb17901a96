#pragma once

#include "braze/precision.h"
#include "frontend/builder/builder.h"
#include "ir/graph/graph.h"
#include "ir/loops/dot_instructions.h"
#include "tunables/knobs.h"

namespace braze {

/// The builder's graph, with every size resolved by all the facts learnt. Unproved assumptions
/// become the graph's requirements. Throws if a symbol is not an input's dimension.
Graph infer_shapes(const Builder& builder);
/// The same without that check, for a graph whose later inputs may have computed sizes.
Graph with_facts(const Builder& builder);
/// `graph` with these values for some of its symbols.
Graph with_sizes(Graph graph, const Substitution& values);

/// Evaluates each node that depends only on constants, unless its result would be larger than they
/// are. It does not widen a constant of `fewest_kept_narrow` or more halves or bytes, unless they
/// are all equal.
Graph fold_constants(const Graph& graph, int64_t fewest_kept_narrow);

/// Drops ops that do nothing, joins chains of views, nests wide concats, and turns small powers
/// into multiplications.
Graph simplify(const Graph& graph);

/// Multiplies by a constant's reciprocal in place of dividing, where that gives the same bits.
/// Precision::Fast also allows it where no later op, such as a floor or a comparison, would magnify
/// a change in the last bit.
Graph use_reciprocals(const Graph& graph, Precision precision);

/// Computes 3x3 convolutions by constant filters with fewer multiplications, where that outweighs
/// the transforms. At Precision::Exact a result still depends only on its own window, and is
/// computed directly if it is not finite. At Precision::Fast the tiles are larger, a result's
/// rounding depends on inputs outside its window, and a NaN or an infinity spoils a whole tile.
Graph use_winograd(const Graph& graph, Precision precision, const Chooser& choose);

/// Multiplies the integers behind quantised operands, by the first of `instructions` that fits.
/// Their zero points and scales move after the product.
Graph multiply_integers(const Graph& graph, std::span<const DotInstruction* const> instructions);

/// Lays out products by constant weights for the bfloat16 `instruction`. With `rounds_float32`, it
/// takes float32 products too.
Graph multiply_bfloat16(const Graph& graph, const DotInstruction& instruction, bool rounds_float32);

/// Folds a pool's large windows along one axis at a time: 13 by 13 takes 26 taps, and not 169.
Graph separate_windows(const Graph& graph);

/// Takes an extra column, such as an attention's sink, out of a softmax that later drops it.
Graph separate_sinks(const Graph& graph);

/// Sorts rows of up to `longest` keys by comparing every pair, which vectors do quickly.
Graph sort_by_counting(const Graph& graph, int64_t longest);

/// Where a scatter replaces one row several times, makes each of those updates the last of them. A
/// GPU stores their elements in any order, and would otherwise mix the rows.
Graph replace_whole_rows(const Graph& graph);

/// Computes the mean and the variance of a batch of images in one pass over memory.
Graph take_variances_by_pieces(const Graph& graph);

/// Lets the outputs that are inputs with some elements replaced be updated in place. A run that
/// does so first makes all of the model's checks, so that none can fail once an input has changed.
/// The result has the setting `Shares`, unless there is no such output, or some check cannot come
/// first.
Graph check_before_updating(const Graph& graph);

/// Copies into each region the views and the constants that it reads, so that its kernels can fuse
/// the views and pack the constants.
Graph sink_into_regions(Graph graph);

Graph merge_common_subexpressions(const Graph& graph);

/// Keeps the inputs, and whatever an output or a requirement needs, in regions too.
Graph remove_dead_code(const Graph& graph);

}  // namespace braze
