#pragma once

#include "ir/kernel/kernel.h"

namespace braze {

/// Buffer assignment. The graph is pure, so a scatter changes a copy of its operand, and a loop
/// copies what it passes on unchanged. Where nothing reads the original again, the copy gets the
/// original's memory, and its launch goes. Where the original is an input and the copy an output,
/// the launch stays, and the program lists the two as aliases, if the copy is never changed or
/// the program `may_update_inputs`. It also lists each output that `updates` an input, unless that
/// input is read too late.
Program share_buffers(Program program, bool may_update_inputs);

}  // namespace braze
