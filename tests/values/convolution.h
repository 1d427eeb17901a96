#pragma once

// Convolution layers and checks that the tests of convolutions share.

#include "frontend/ops/convolution.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/resampling.h"
#include "frontend/ops/windows.h"
#include "values/reference.h"

namespace braze::test {

struct Filter {
  int64_t outputs;
  int64_t size = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// A convolution by random filters, with a bias, a ReLU, and the padding that keeps the size at a
/// stride of 1.
inline Value layer(Model& model, const Value& x, const Filter& filter) {
  Random random(filter.outputs + filter.size);
  std::vector<int64_t> shape = {filter.outputs, x.dim(1).constant().value() / filter.groups};
  Window window;
  const int64_t padding = filter.size / 2 * filter.dilation;
  for (int axis = 2; axis < x.rank(); ++axis) {
    shape.push_back(filter.size);
    window.push_back({filter.size, ceil_div(x.dim(axis), filter.stride), filter.stride,
                      filter.dilation, padding, padding});
  }
  const Value y = convolution(x, model.constant(random_tensor(DType::F32, shape, random)), window,
                              filter.groups);
  return relu(y + append_axes(model.constant(random_tensor(DType::F32, {filter.outputs}, random)),
                              x.rank() - 2));
}

inline void expect_right_at(const Model& model, const std::vector<Sizes>& cases,
                            Precision precision = Precision::Exact) {
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target, "", precision);
    for (const Sizes& sizes : cases)
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), {.relative = 1e-5})) << target;
  }
}

}  // namespace braze::test
