// Builds a model in C++, compiles it once, and runs it at two shapes.

#include <cstdio>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"

using namespace braze;

int main() try {
  // A dimension with a name takes its size from the inputs of each run.
  Model model;
  const Value x = model.input("x", DType::F32, {"rows", "columns"});
  model.output("y", x * rsqrt(mean(x * x, {-1}) + 1e-6));

  const Artifact artifact = compile(model);
  std::printf("ops: %d, kernels: %zu\n", artifact.op_count(), artifact.kernels().size());

  // `save(artifact, path)` would keep the artifact for another process.
  const Executable executable = Executable::load(artifact.bytes());
  for (const int columns : {2, 1001}) {
    Tensor ramp(DType::F32, {3, columns});
    for (int i = 0; i < ramp.size(); ++i) ramp.set_real(i, i);

    const Tensor y = executable.run({{"x", ramp}}).front().second;
    std::printf("the last of 3 x %d is %.5f\n", columns, y.elements<float>().back());
  }
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
