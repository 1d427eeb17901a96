// Fourier transforms, their windows, and the mel scale.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/fourier.h"
#include "frontend/ops/spectra.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value dft(Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.opset() < 20        ? call.integer("axis", 1)
                        : call.optional_input(2) ? number_input(call, 2)
                                                 : -2;
  const int axis = normalize_axis(given, x.rank());
  Fourier how = {x.dim(axis), call.flag("inverse"), call.flag("onesided")};
  if (how.is_inverse && how.is_one_sided) how.length = 2 * (x.dim(axis) - 1);
  if (call.optional_input(1)) how.length = size_input(call, 1);
  return fourier_transform(x, axis, how);
}

Value stft(Call& call) {
  // onnxruntime takes a real signal without its last axis, and PyTorch exports one so.
  const Value x = call.input(0).rank() == 2 ? unsqueeze(call.input(0), {2}) : call.input(0);
  const Index step = size_input(call, 1);
  const auto window = call.optional_input(2);
  const Index length = call.optional_input(3) ? size_input(call, 3)
                       : window               ? product(window->shape())
                                              : x.dim(1);
  return short_time_transform(x, step, window, {length, false, call.flag("onesided", true)});
}

Value as_output_type(Call& call, const Value& weights) {
  return cast(weights, call.dtype("output_datatype").value_or(DType::F32));
}

Value window_of(Call& call, const std::vector<double>& coefficients) {
  const Index size = size_input(call, 0);
  return as_output_type(
      call, cosine_window(call.input(0), size, coefficients, call.flag("periodic", true)));
}

Value hamming_window(Call& call) {
  if (call.opset() < 29) return window_of(call, {25.0 / 46, 21.0 / 46});
  return window_of(call, {call.real("alpha", 0.54), call.real("beta", 0.46)});
}

Value mel_weight_matrix(Call& call) {
  const Index bands = size_input(call, 0);
  const Index length = size_input(call, 1);
  const Value rate = scalar_input(call, 2);
  const Value lowest = scalar_input(call, 3);
  return as_output_type(call, mel_weights(bands, length, rate, lowest, scalar_input(call, 4)));
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", [](Call& call) { return window_of(call, {0.42, 0.5, 0.08}); }},
    {"DFT", dft},
    {"HammingWindow", hamming_window},
    {"HannWindow", [](Call& call) { return window_of(call, {0.5, 0.5}); }},
    {"MelWeightMatrix", mel_weight_matrix},
    {"STFT", stft},
};

}  // namespace

std::span<const Operator> signal_operators() { return kOperators; }

}  // namespace braze::onnx
