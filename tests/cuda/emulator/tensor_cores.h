#pragma once

// `ldmatrix` and `mma.sync`, written from the PTX manual's formulas for each register. They share
// nothing with the compiler's table.

#include <string_view>

#include "block.h"

namespace braze::emulator {

/// Fills the four `registers` of thread `lane`, from the 16 bytes that each thread named.
void distribute_lines(const Offers& lines, unsigned lane, bool transposes, unsigned* registers);

/// Adds to the four `sums` of thread `lane`. Each thread offers four registers of A and two of B.
void multiply_fragments(std::string_view name, const Offers& registers, unsigned lane, void* sums);

}  // namespace braze::emulator
