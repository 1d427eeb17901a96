#include "lowering/streaming.h"

#include <algorithm>

namespace braze {
namespace {

constexpr int64_t kLineBytes = 64;
/// The processor's own prefetcher follows a longer run than this.
constexpr int64_t kLongestRunBytes = 1024;
constexpr int kMostCopies = 16;

/// The neighbouring elements that one iteration of a loop reads.
struct Run {
  Index start;
  int64_t length;
  int64_t stride;
};

std::optional<Run> find_run(const ScheduledStage& scheduled, int depth, const Expr& read) {
  const auto stride_of = [&](const NestLoop& loop) {
    return coefficient_of(read->indices[0], loop.variable).value_or(-1).constant().value_or(-1);
  };
  Run run{read->indices[0], 1, stride_of(scheduled.loops[depth])};
  if (run.stride < 1 || !read->operands.empty()) return std::nullopt;
  for (int other = scheduled.parallel_depth; other < std::ssize(scheduled.loops); ++other) {
    const NestLoop& loop = scheduled.loops[other];
    const int64_t stride = stride_of(loop);
    const bool is_within = stride > 0 && stride < run.stride;
    if (is_within)
      run.length += stride * (std::min(interval_of(extent_of(loop.variable)).max, run.stride) - 1);
    if (is_within || other > depth)
      run.start = substitute(run.start, {{name_of(loop.variable), 0}});
  }
  run.length = std::min(run.length, run.stride);
  return run;
}

}  // namespace

Block prefetches_of(const Nest& nest, const ScheduledStage& scheduled, int depth) {
  const NestLoop& loop = scheduled.loops[depth];
  const int copies = std::min(loop.stepping.lanes * loop.stepping.copies[0], kMostCopies);
  Block hints;
  for (const auto& [buffer, distance] : loop.streams) {
    const std::vector<Expr> reads = loads_of(scheduled.stage.value);
    const auto read = std::ranges::find(reads, buffer, [](const Expr& e) { return e->number; });
    const auto run = read == reads.end() ? std::nullopt : find_run(scheduled, depth, *read);
    if (!run) continue;
    // A load of words counts its offset in words, and a prefetch in elements.
    const int64_t bytes = size_of((*read)->dtype);
    const int64_t elements = bytes / size_of(nest.buffers[buffer].dtype);
    const int64_t length = std::min(run->length, kLongestRunBytes / bytes);
    for (int64_t step = distance; step < int64_t{distance} + copies; ++step) {
      for (int64_t i = 0; i < length; i += kLineBytes / bytes)
        hints.emplace_back(
            Prefetch{buffer, (run->start + Index(step) * run->stride + i) * elements});
    }
  }
  return hints;
}

}  // namespace braze
