#pragma once

// Shared by the files that implement the index algebra.

#include "ir/index/index.h"

namespace braze {

/// The atom with no simplification. Only a symbol's `interval` is given; the others' follow.
Index make_atom(AtomKind kind, std::vector<Index> args, std::string name = {},
                Interval interval = {});
/// The bounds of an atom that is not a symbol.
Interval interval_from_args(AtomKind kind, std::span<const Index> args);
/// A total order that is the same in every process.
bool atom_before(const AtomRef& a, const AtomRef& b);

using LeafText = std::function<std::string(const Atom&)>;
/// With each symbol and variable spelt by `leaf_text`.
std::string to_string(const Index& e, const LeafText& leaf_text);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t floor_div(int64_t a, int64_t b);
int64_t floor_mod(int64_t a, int64_t b);

}  // namespace braze
