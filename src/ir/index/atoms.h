#pragma once

// Internals that the files of the index algebra share.

#include "ir/index/index.h"

namespace braze {

/// Makes an atom without simplifying it. `interval` is used only for a symbol: any other atom's
/// bounds follow from its `args`.
Index make_atom(AtomKind kind, std::vector<Index> args, std::string name = {},
                Interval interval = {});
/// The bounds of an atom that is not a symbol.
Interval interval_from_args(AtomKind kind, std::span<const Index> args);
/// A total order on atoms, which is the same in every process.
bool atom_before(const AtomRef& a, const AtomRef& b);

using LeafText = std::function<std::string(const Atom&)>;
/// The text of `e`, with each symbol and variable spelt by `leaf_text`.
std::string to_string(const Index& e, const LeafText& leaf_text);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t floor_div(int64_t a, int64_t b);
int64_t floor_mod(int64_t a, int64_t b);

}  // namespace braze
