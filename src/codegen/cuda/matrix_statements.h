#pragma once

// The statements that a whole warp runs on fragments, as calls of `matrices.cuh`.

#include "codegen/cuda/writer.h"

namespace braze {

void write_statement(CudaWriter& w, const Function& function, const MultiplyFragments& product);
void write_statement(CudaWriter& w, const Function& function, const LoadFragment& lines);

}  // namespace braze
