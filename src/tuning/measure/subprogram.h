#pragma once

// A subprogram is a few of a model's launches, cut out as a program that runs alone. Its first
// inputs are empty tensors whose shapes carry the symbols. Whatever the launches read from the rest
// of the model follows, as flat inputs.

#include <utility>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze::tuning {

/// The launch at `position`. A link of a chain runs on one band, whose sizes are further symbols.
Program subprogram_of(const Program& program, size_t position, std::vector<Index> symbols);

/// For two fusions of one graph, the launches that only `a` has and those that only `b` has. The
/// two subprograms get the same ports.
std::pair<Program, Program> differing_subprograms(const Program& a, const Program& b,
                                                  const std::vector<Index>& symbols);

/// A graph that has the subprogram's ports, named by their numbers, and nothing else.
Graph ports_of(const Program& subprogram);

}  // namespace braze::tuning
