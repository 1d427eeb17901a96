// Compiled gradients. tests/frontend/grad_test.cc checks that the graphs themselves are right.

#include "braze/grad.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/windows.h"
#include "values/recurrence.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;
using Values = std::vector<Value>;

/// Makes `y` an output, with its gradient for each of `xs` from a seed that is an input.
CompiledModel with_gradients(Model& model, const Value& y, const Values& xs) {
  model.output("y", y);
  int count = 0;
  for (const Value& gradient : grad({y}, xs, {model.input("seed", y.dtype(), y.shape())}))
    model.output("gradient " + std::to_string(count++), gradient);
  return CompiledModel(model);
}

void expect_agreement(const CompiledModel& compiled, const std::vector<Sizes>& all) {
  for (const Sizes& sizes : all)
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), {.relative = 1e-4}));
}

TEST(Gradient, OfADenseLayerWithNormAndSoftmax) {
  Model model;
  const Value x = model.input("x", f32, {"B", "T", 12});
  const Value w = model.input("w", f32, {12, 20});
  const Value gain = model.input("gain", f32, {20});
  const Value y = log_softmax(gelu(layer_norm(matmul(x, w), {-1}) * gain), -1);
  expect_agreement(with_gradients(model, y, {x, w, gain}),
                   {{{"B", 2}, {"T", 19}}, {{"B", 1}, {"T", 1}}, {{"B", 0}, {"T", 3}}});
}

TEST(Gradient, OfSlicesLookUpsAndSizesThatMayStretch) {
  Model model;
  const Value x = model.input("x", f32, {"N", 8});
  const Value scale = model.input("scale", f32, {"M", 4});
  const Value pairs = slice(x, 1, 0, 4, 2) * slice(x, 1, 7, 4, -2) * scale;
  const Value y = take(pairs, arange(model, 9) % 4, 1);
  model.output("y", y);
  const Values gradients = grad({y}, {x, scale}, {y});
  model.output("for x", gradients[0]);
  model.output("for scale", gradients[1]);
  expect_agreement(CompiledModel(model),
                   {{{"N", 21}, {"M", 21}}, {{"N", 1}, {"M", 5}}, {{"N", 5}, {"M", 1}}});
}

TEST(Gradient, OfAConvolutionAndAPool) {
  Model model;
  const Value x = model.input("x", f32, {"B", 3, 8, 8});
  const Value w = model.input("w", f32, {5, 3, 3, 3});
  const Value features = tanh(convolution(x, w, Window(2, {3, 8, 1, 1, 1, 1}), 1) / 8);
  const Value y = reduce_sum(windows(features, Window(2, {2, 4, 2, 1, 0, 0}), 0), {2, 3});
  expect_agreement(with_gradients(model, y, {x, w}), {{{"B", 3}}});
}

TEST(Gradient, OfARecurrence) {
  Model model;
  const Value x = model.input("x", f32, {"T", "B", 6});
  const Value start = model.input("start", f32, {"B", 6});
  const Value w = model.input("w", f32, {6, 6});
  const Value y = recur(start, x.dim(0), {x}, [&](const Value& state, const Values& rows) {
    return tanh(matmul(state, w) / 4 + rows[0]);
  });
  expect_agreement(with_gradients(model, y, {x, start, w}),
                   {{{"T", 7}, {"B", 3}}, {{"T", 0}, {"B", 2}}});
}

}  // namespace
}  // namespace braze::test
