#include "cli/kernel_samples.h"

#include "braze/ops.h"
#include "frontend/ops/attention.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/sorting.h"

namespace braze {

std::vector<KernelSample> kernel_samples() {
  using enum DType;
  std::vector<KernelSample> samples;
  // `function` takes one input of each shape.
  const auto add = [&](const char* kind, DType dtype, const std::vector<Shape>& shapes,
                       const auto& function) {
    Model model;
    std::vector<Value> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes)
      inputs.push_back(model.input("x" + std::to_string(inputs.size()), dtype, shape));
    model.output("y", function(inputs));
    samples.push_back({kind, std::move(model)});
  };

  const Shape matrix = {136, 72};
  add("pointwise", BF16, {matrix}, [](auto& x) { return gelu(x[0]); });
  add("rows", F16, {{3, 5000}}, [](auto& x) { return layer_norm(x[0], {1}); });
  add("columns", F32, {matrix}, [](auto& x) { return softmax(x[0], 0); });
  add("long sums", F32, {{200'001}}, [](auto& x) { return reduce_sum(abs(x[0]), {0}); });
  add("transposes", F32, {matrix}, [](auto& x) { return swap_axes(x[0], 0, 1); });
  add("scans", F32, {{3, 5000}}, [](auto& x) { return cumulative_sum(abs(x[0]), 1); });
  add("sorts", F32, {matrix}, [](auto& x) { return first_in_order(x[0], 1, 5, true).values; });
  add("scatters", F32, {{2}, {5000}}, [](auto& x) {
    return scatter(x[0], {cast(less(x[1], 0), I64)}, abs(x[1]), ScatterMode::Add);
  });
  add("loops", F32, {{72}, matrix}, [](auto& x) {
    return loop_over(Builder::of(x[0]), 136, {x[0]}, {x[1]}, [](auto& state, auto& rows) {
      const Value next = softmax(state[0] + rows[0]);
      return Iteration{{next}, {next}};
    })[1];
  });

  const std::vector<Shape> factors = {matrix, {72, 200}};
  const auto product = [](auto& x) { return matmul(x[0], x[1]); };
  add("float32 products", F32, factors, product);
  add("float16 products", F16, factors, product);
  add("fused products", BF16, factors, [&](auto& x) { return relu(product(x)); });
  add("int8 products", I8, factors,
      [](auto& x) { return matmul(cast(x[0], I32), cast(x[1], I32)); });
  add("convolutions", F16, {{2, 16, 9, 9}, {24, 16, 3, 3}}, [](auto& x) {
    const WindowAxis along = {.size = 3, .count = 9, .before = 1, .after = 1};
    return convolution(x[0], x[1], {along, along}, 1);
  });

  const std::vector<Shape> heads(3, {1, 2, 150, 64});
  const auto attend = [](auto& x) {
    return attention(x[0], x[1], x[2], {.is_causal = true}).result;
  };
  add("float32 attention", F32, heads, attend);
  add("float16 attention", F16, heads, [&](auto& x) { return cast(attend(x), F16); });
  return samples;
}

}  // namespace braze
