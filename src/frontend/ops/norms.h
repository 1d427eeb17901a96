#pragma once

// Normalisation layers. Where channels matter, `x` is `[batch, channels, ...]`.

#include <optional>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// A `vector` with an element for each channel, in the dtype of `x` and shaped to broadcast to it.
Value per_channel(const Value& x, const Value& vector);
/// `x * scale + bias`. Each parameter takes the dtype of `x`, and is stretched to its shape.
Value affine(const Value& x, const std::optional<Value>& scale, const std::optional<Value>& bias);
/// `affine`, by vectors with an element for each channel.
Value channel_affine(const Value& x, const std::optional<Value>& scale,
                     const std::optional<Value>& bias);

/// A normalised tensor and its statistics, with halves widened to float32. The axes that the
/// statistics were taken over have size 1.
struct Normalized {
  Value result;
  Value mean;
  Value variance;
  /// `rsqrt(variance + epsilon)`
  Value scale;
};

/// Zero mean and unit variance over `axes`.
Normalized normalized(const Value& x, const std::vector<int>& axes, double epsilon);
/// Normalises each of `groups` runs of channels. The statistics are `[batch, groups, 1...]`.
Normalized group_normalized(const Value& x, const Index& groups, double epsilon);
/// Normalises each channel by its statistics in this batch, as batch norm does in training.
Normalized batch_normalized(const Value& x, double epsilon);
/// Batch norm by stored statistics, with its scale and bias. All four are vectors, and they fold to
/// one multiply-add for each element.
Normalized folded_batch_norm(const Value& x, const Value& mean, const Value& variance,
                             const std::optional<Value>& scale, const std::optional<Value>& bias,
                             double epsilon);
/// A stored statistic after one step of training: `stored * kept + latest * taken`.
Value moving_average(const Value& stored, const Operand& kept, const Value& latest,
                     const Operand& taken);

/// `x / (bias + alpha * energy)^beta`, where the energy is the mean square of `size` neighbouring
/// channels.
Value local_response_norm(const Value& x, int64_t size, double alpha, double beta, double bias);

}  // namespace braze
