#pragma once

// A few of a model's launches, as a program that runs alone. What they read from the rest of the
// model becomes flat inputs, after empty ones that carry the symbols.

#include <utility>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze::tuning {

Program excerpt_of(const Program& program, const Launch& launch, const std::vector<Index>& symbols);

/// The launches that two fusions of one graph do not have in common. Both get the same ports.
std::pair<Program, Program> differences(const Program& a, const Program& b,
                                        const std::vector<Index>& symbols);

/// A graph that has the excerpt's ports, named by their numbers, and nothing else.
Graph ports_of(const Program& excerpt);

}  // namespace braze::tuning
