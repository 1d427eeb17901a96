#include "frontend/ops/phases.h"

#include <algorithm>
#include <numeric>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/dtype.h"

namespace braze {
namespace {

constexpr size_t kMostConvolutions = 27;
constexpr int64_t kThinChannels = 7;
constexpr int64_t kMostShiftedTerms = 9;
constexpr int64_t kLongestWindow = 1 << 20;

/// Neighbouring phases that read the same elements, and so are the output channels of one
/// convolution. Without dilation, an axis has at most three such runs.
struct Run {
  int64_t phases;
  /// The number of taps that each phase meets, which may be 0, and the first phase's first.
  int64_t taps;
  int64_t first_tap;
  /// Element q of a phase reads the input from `q + offset` on.
  int64_t offset;
};

/// The phases along one axis.
struct Phases {
  std::vector<Run> runs;
  /// The distances between a phase's taps, in the filter and in the input.
  int64_t tap_step;
  int64_t dilation;
};

std::optional<Phases> phases_of(const WindowAxis& along) {
  for (const Index& e : {along.size, along.stride, along.dilation, along.before}) {
    if (std::abs(e.constant().value_or(INT64_MAX)) > kLongestWindow) return std::nullopt;
  }
  const int64_t size = Polynomial::offset(along.size);
  const int64_t stride = Polynomial::offset(along.stride);
  const int64_t dilation = Polynomial::offset(along.dilation);
  const int64_t before = Polynomial::offset(along.before);
  if (stride < 1 || dilation < 1) return std::nullopt;
  const int64_t common = std::gcd(stride, dilation);
  Phases phases{{}, stride / common, dilation / common};

  // Tap t of input j lands on `j * stride + t * dilation - before`.
  std::vector<Run> each(stride, {1, 0, 0, 0});
  for (int64_t tap = 0; tap < size; ++tap) {
    const Index lands = tap * dilation - before;
    Run& phase = each[Polynomial::offset(lands % stride)];
    if (phase.taps++ == 0) phase.first_tap = tap;
    phase.offset = -Polynomial::offset(lands / stride);
  }
  for (const Run& phase : each) {
    Run* last = phases.runs.empty() ? nullptr : &phases.runs.back();
    if (last != nullptr && last->taps == phase.taps && last->offset == phase.offset &&
        (phase.taps == 0 || last->first_tap + last->phases == phase.first_tap)) {
      ++last->phases;
    } else {
      phases.runs.push_back(phase);
    }
  }
  return phases;
}

class PhaseConvolver {
 public:
  PhaseConvolver(const Value& y, const Value& weight, const Index& groups, std::vector<Phases> axes,
                 Shape counts)
      : filters_(grouped(weight, 0, groups)),
        axes_(std::move(axes)),
        counts_(std::move(counts)),
        rank_(static_cast<int>(axes_.size())),
        is_thin_(is_thin()),
        padded_(is_thin_ ? products_with_taps(y) : y) {
    for (int i = 0; i < rank_; ++i) {
      int64_t before = 0;
      int64_t beyond = 0;
      for (const Run& run : axes_[i].runs) {
        before = std::max(before, -run.offset);
        beyond = std::max(beyond, run.offset + (run.taps - 1) * axes_[i].dilation);
      }
      padded_ = pad(padded_, 2 + i, before, max(counts_[i] + beyond - y.dim(2 + i), 0), 0);
      befores_.push_back(before);
    }
  }

  /// The phases of the `chosen` runs on the first axes, and of all runs on the rest, as
  /// `[batch, groups, outputs in a group, count, phases, count, phases...]`.
  Value interleaved(std::vector<Run> chosen = {}) {
    const int axis = static_cast<int>(chosen.size());
    if (axis == rank_) return convolve(chosen);
    std::vector<Value> parts;
    chosen.emplace_back();
    for (const Run& run : axes_[axis].runs) {
      chosen.back() = run;
      parts.push_back(interleaved(chosen));
    }
    return concat(parts, 4 + 2 * axis);
  }

 private:
  /// Whether the convolutions would have too few output channels to reuse what they load. It is
  /// then quicker to multiply each input by all taps at once, and to add up shifted products.
  [[nodiscard]] bool is_thin() const {
    Index channels = filters_.dim(2);
    int64_t taps = 1;
    for (const Phases& axis : axes_) {
      channels = channels * std::ranges::max(axis.runs, {}, &Run::phases).phases;
      taps *= std::ranges::max(axis.runs, {}, &Run::taps).taps;
    }
    return taps > 1 && taps <= kMostShiftedTerms && prove_at_most(channels, kThinChannels) &&
           prove_at_most(kThinChannels, filters_.dim(1)) && !is_half(filters_.dtype());
  }

  /// `[batch, groups * outputs * taps, *lengths]`.
  [[nodiscard]] Value products_with_taps(const Value& y) const {
    Window points;
    for (int i = 0; i < rank_; ++i) points.push_back({.size = 1, .count = y.dim(2 + i)});
    const Value columns = merge_axes(move_axis(filters_, 1, 2 + rank_), 0, 2 + rank_);
    return convolution(y, append_axes(columns, rank_), points, filters_.dim(0));
  }

  /// The sum of the products with each tap of `runs` on the axes from `axis` on. `products` is
  /// `[batch, groups, outputs, *taps, *lengths]`, and the result has phases in place of taps.
  [[nodiscard]] Value shifted_sum(const Value& products, const std::vector<Run>& runs,
                                  int axis) const {
    if (axis == rank_) return products;
    const Run& run = runs[axis];
    std::optional<Value> sum;
    for (int64_t i = 0; i < run.taps; ++i) {
      const int64_t tap = run.first_tap + (run.taps - 1 - i) * axes_[axis].tap_step;
      const int64_t start = befores_[axis] + run.offset + i * axes_[axis].dilation;
      const Value term = shifted_sum(
          slice(slice(products, 3 + axis, tap, run.phases), 3 + rank_ + axis, start, counts_[axis]),
          runs, axis + 1);
      sum = sum ? *sum + term : term;
    }
    return sum.value();
  }

  [[nodiscard]] Value convolve(const std::vector<Run>& runs) const {
    const Index groups = filters_.dim(0);
    Shape shape = {padded_.dim(0), groups, filters_.dim(2)};
    for (int i = 0; i < rank_; ++i) shape.insert(shape.end(), {counts_[i], runs[i].phases});
    if (std::ranges::count(runs, 0, &Run::taps) > 0) return filled(padded_, shape, 0);

    if (is_thin_) {
      Shape channels = filters_.shape();
      channels.erase(channels.begin() + 1);
      std::vector<int> order = {0, 1, 2};
      for (int i = 0; i < rank_; ++i) order.insert(order.end(), {3 + rank_ + i, 3 + i});
      return transpose(shifted_sum(reshape_axes(padded_, 1, 2, channels), runs, 0), order);
    }

    // The filters become `[groups, *phases, outputs, inputs, *taps]`, with the taps reversed.
    Value x = padded_;
    Value filters = filters_;
    Window window;
    std::vector<ViewAxis> view = {{groups, 0, 1}, {filters_.dim(2), 2, 1}, {filters_.dim(1), 1, 1}};
    for (int i = 0; i < rank_; ++i) {
      const Run& run = runs[i];
      window.push_back({.size = run.taps, .count = counts_[i], .dilation = axes_[i].dilation});
      x = slice(x, 2 + i, befores_[i] + run.offset, reach_of(window.back()));
      filters = slice(filters, 3 + i, run.first_tap, filters.dim(3 + i) - run.first_tap);
      view.insert(view.begin() + 1 + i, {run.phases, 3 + i, 1});
      view.push_back({run.taps, 3 + i, axes_[i].tap_step});
    }
    filters = strided(filters, view);
    for (int axis = 3 + rank_; axis < filters.rank(); ++axis) filters = reversed(filters, axis);

    Shape channels = filters.shape();
    channels.resize(2 + rank_);
    const Value sums = reshape_axes(
        convolution(x, merge_axes(filters, 0, 2 + rank_), window, groups), 1, 2, channels);
    std::vector<int> order = {0, 1, 2 + rank_};
    for (int i = 0; i < rank_; ++i) order.insert(order.end(), {3 + rank_ + i, 2 + i});
    return transpose(sums, order);
  }

  Value filters_;
  std::vector<Phases> axes_;
  /// The length of each phase, and the padding before the input, along each axis.
  Shape counts_;
  std::vector<int64_t> befores_;
  int rank_;
  bool is_thin_;
  /// The input, or if the convolution is thin, its products with the taps.
  Value padded_;
};

}  // namespace

std::optional<Value> convolve_phases(const Value& y, const Value& weight, const Window& window,
                                     const Index& groups, const Shape& lengths) {
  std::vector<Phases> axes;
  Shape counts;
  Shape whole = {y.dim(0), groups * weight.dim(1)};
  size_t convolutions = 1;
  for (const WindowAxis& along : window) {
    auto phases = phases_of(along);
    if (!phases) return std::nullopt;
    convolutions *= phases->runs.size();
    if (convolutions > kMostConvolutions) return std::nullopt;
    counts.push_back(ceil_div(lengths[axes.size()], along.stride));
    whole.push_back(counts.back() * along.stride);
    axes.push_back(*std::move(phases));
  }
  Value x = reshape(
      PhaseConvolver(y, weight, groups, std::move(axes), std::move(counts)).interleaved(), whole);
  for (int i = 0; i < rank_of(window); ++i) x = slice(x, 2 + i, 0, lengths[i]);
  return x;
}

}  // namespace braze
