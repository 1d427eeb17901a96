#pragma once

// Runs models between guard pages and on poisoned outputs, to catch stray accesses and elements
// that are never written.

#include "values/reference.h"

namespace braze::test {

/// As `load`, with the best guards that this test program's machine offers.
Runner load_guarded(const Artifact& artifact);

/// Runs twice: with each tensor ending at a page that cannot be touched, and then starting after
/// one. Inputs cannot be written, and outputs start as poison, which differs between the two runs.
/// A third run puts outputs in the inputs' memory. Throws Error if the results differ, or if bytes
/// beside an output change.
Executable::Outputs run_between_guard_pages(const Executable& executable,
                                            const NamedTensors& inputs);

/// The outputs that `inputs` call for, with `poison` in every byte.
Executable::Outputs poisoned_outputs(const Executable& executable, const NamedTensors& inputs,
                                     std::byte poison);

/// A model that copies element `start` of its input "x", an int32[8], even if there is none.
Model unchecked_element(int start);

/// Fills outputs before a run. As an element of any dtype, it is far from every small number.
constexpr std::byte kPoison{0x5a};

}  // namespace braze::test
