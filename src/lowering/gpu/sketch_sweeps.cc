// Neighbouring threads touch neighbouring memory. If memory is contiguous along an inner axis, a
// team takes a row, and keeps it in registers between sweeps if it fits. If it is contiguous along
// an outer axis, a team takes a few columns, and the teams of a block interleave. Pointwise work
// counts as columns of one element.

#include <algorithm>
#include <array>
#include <bit>

#include "lowering/gpu/sketches.h"

namespace braze::gpu {
namespace {

constexpr std::array<int64_t, 5> kBuckets = {64, 256, 1024, 4096, 16384};
/// The elements of a row that one thread takes, by preference and at most.
constexpr int64_t kElementsPerThread = 16;
constexpr int64_t kMostElementsPerThread = 32;
constexpr int64_t kMostLive = 4;
/// A block of more threads than this leaves each only 64 registers, which is enough only for light
/// work.
constexpr int kRoomyThreads = 512;
constexpr int kLightInstructions = 24;
/// The most iterations, and bytes, that a streaming thread has in flight.
constexpr int kStreamCopies = 4;
constexpr int kStreamBytes = 128;
/// The fewest rows that are worth another member of a column's team.
constexpr double kRowsPerMember = 8;
/// The value assumed for a symbol in a column's length. Idle members cost less than missing ones.
constexpr int64_t kManyRows = 32768;

/// How many neighbouring threads it takes to read a whole cache line.
int threads_for_a_line(int lanes) { return kWarpThreads / std::min(lanes, 4); }

class TeamSketch {
 public:
  explicit TeamSketch(Sketch& sketch) : sketch_(sketch), outer_(sketch.kernel().outer) {
    // A team has nowhere to store a whole row of an intermediate.
    for (const Stage& stage : sketch.kernel().stages) {
      const Buffer& buffer = sketch.kernel().buffers[stage.buffer];
      if (buffer.storage == Storage::Local && stage.axes.size() > outer_.size())
        sketch.add({buffer.name}, Inline{});
    }
    hoist_invariants(sketch);
    std::vector<Sweep> sweeps;
    for (const StageNames& stages : sketch.sweeps()) sweeps.push_back(sketch.describe(stages));
    plan_ = plan_vectors(outer_, sweeps, kWarpThreads, sketch.target().machine);
    for (size_t i = 0; i < sweeps.size(); ++i) {
      instructions_ = std::max(instructions_, sweeps[i].instructions);
      if (sweeps[i].axes.size() == outer_.size()) continue;
      rows_.push_back({sweeps[i], plan_.axes[i].value_or(sweeps[i].axes.back())});
      const Index length =
          product(extents_of({sweeps[i].axes.begin() + std::ssize(outer_), sweeps[i].axes.end()}));
      longest_ = max(longest_, length);
    }
    if (rows_.empty() && !outer_.empty()) plan_.outer_axis = outer_.back();
    if (!plan_.outer_axis) return;
    for (const Sweep& sweep : sweeps) columns_.push_back({sweep, *plan_.outer_axis});
  }

  [[nodiscard]] std::vector<int64_t> buckets() const {
    std::vector<int64_t> found;
    if (plan_.outer_axis || mentions_variables(longest_)) return found;
    const Interval range = interval_of(longest_);
    for (const int64_t bucket : kBuckets) {
      if (bucket >= range.min && bucket < range.max && bucket <= capacity())
        found.push_back(bucket);
    }
    return found;
  }

  void run(const Case& which) {
    if (rows_.empty() && sketch_transpose(sketch_, which)) return;
    if (plan_.outer_axis) {
      arrange_columns(choose_lanes(columns_, which));
    } else {
      arrange_rows(choose_lanes(rows_, which), which.longest_row);
    }
    // A column's lanes belong to one task.
    const std::string lanes = plan_.outer_axis ? name_of(*plan_.outer_axis) + ".i" : "";
    sketch_.join(sketch_.sweeps(), sketch_.outer_level(sketch_.all_stages()[0], {lanes}));
  }

 private:
  void arrange_rows(int lanes, std::optional<int64_t> limit) {
    const int64_t length = limit.value_or(interval_of(longest_).max);
    // One live value, and an address only for each vector, leave room for a row twice as long.
    const bool is_lean = lanes > 1 && rows_.size() > 1 && live_values() == 1;
    const bool fits = length <= capacity() * (is_lean ? 2 : 1);
    const int members =
        fits ? row_members(length, lanes)
             : sketch_.choose("team", largest_block(kRoomyThreads), {64, 128, 256, 512, 1024});
    sketch_.add({sketch_.all_stages()[0]}, RunIn{team_for_rows(members)});

    const std::vector<StageNames> sweeps = sweeps_with_rows();
    for (size_t i = 0; i < sweeps.size() && lanes > 1; ++i)
      sketch_.add({sweeps[i][0]}, Align{name_of(rows_[i].axis), lanes});
    std::vector<std::string> vectors;
    vectors.reserve(sweeps.size());
    for (size_t i = 0; i < sweeps.size(); ++i) {
      vectors.push_back(
          split_lanes(sketch_, sweeps[i], collapse(sweeps[i], name_of(rows_[i].axis)), lanes)[0]);
    }
    for (size_t i = 0; i < sweeps.size() && limit; ++i) {
      if (std::ranges::find(vectors, vectors[i]) == vectors.begin() + static_cast<int>(i)) {
        sketch_.add({sweeps[i][0]}, Limit{vectors[i], *limit / lanes});
      }
    }
    if (fits) {
      for (size_t i = 0; i < sweeps.size(); ++i) sketch_.add(sweeps[i], Split{vectors[i], members});
      keep_between_sweeps(sketch_, 0);
    }

    // The loops are now: copies if the row fits, members, and lanes if there are several.
    for (const StageNames& stages : sweeps_with_rows()) {
      const Axes loops = sketch_.inner_loops(stages);
      unroll(stages, name_of(loops[0]),
             fits ? interval_of(extent_of(loops[0])).max : stream_copies(lanes));
      sketch_.add(stages, Bind{name_of(loops[fits ? 1 : 0]), {members, 1}});
      if (lanes > 1) sketch_.add(stages, Vectorize{name_of(loops.back()), lanes});
    }
  }

  void arrange_columns(int lanes) {
    const StageNames all = sketch_.all_stages();
    const int across = threads_for_a_line(lanes);
    const auto wanted = static_cast<unsigned>(
        std::clamp<double>(estimate(longest_, kManyRows) / kRowsPerMember, 1, kMostThreads));
    int members =
        std::min(static_cast<int>(std::bit_floor(wanted)), largest_block(kBlockThreads) / across);
    if (!rows_.empty()) members = sketch_.choose("team", members, {1, 4, 8, 16, 32, 64, 128});
    const int per_block = std::clamp(kBlockThreads / 2 / members, across, kWarpThreads);
    sketch_.add({all[0]}, RunIn{members == 1 ? Team{1, sketch_.choose("block", kBlockThreads,
                                                                      {64, 128, 256, 512, 1024})}
                                             : Team{members, per_block, true}});

    const std::string axis = name_of(*plan_.outer_axis);
    if (lanes > 1) sketch_.add({all[0]}, Align{axis, lanes});
    for (const StageNames& stages : sketch_.sweeps()) {
      const std::string row = collapse(stages, "");
      std::vector<std::string> order = split_lanes(sketch_, stages, axis, lanes);
      if (lanes > 1) sketch_.add(stages, Vectorize{order[1], lanes});
      if (!row.empty()) {
        order.insert(order.begin() + 1, row);
        sketch_.add(stages, Bind{row, {members, 1}});
        unroll(stages, row, stream_copies(lanes));
      }
      sketch_.add(stages, Reorder{order});
    }
  }

  /// Collapses the sweep's inner loops into one, in which `last` moves fastest. Returns its name,
  /// which is empty if there are no inner loops.
  std::string collapse(const StageNames& stages, const std::string& last) {
    Collapse step;
    for (const Index& axis : in_memory_order(sketch_.inner_loops(stages)))
      step.loops.push_back(name_of(axis));
    if (std::erase(step.loops, last) > 0) step.loops.push_back(last);
    if (step.loops.size() > 1) {
      sketch_.add(stages, Reorder{step.loops});
      sketch_.add(stages, step);
    }
    return collapsed_name(step);
  }

  void unroll(const StageNames& stages, const std::string& loop, int64_t copies) {
    if (copies > 1) sketch_.add(stages, Unroll{loop, {static_cast<int>(copies), 1}});
  }

  [[nodiscard]] std::vector<StageNames> sweeps_with_rows() const {
    std::vector<StageNames> sweeps = sketch_.sweeps();
    std::erase_if(sweeps,
                  [&](const StageNames& stages) { return sketch_.inner_loops(stages).empty(); });
    return sweeps;
  }

  /// The distinct loads that read a new element at every point of some row's sweep.
  [[nodiscard]] std::vector<Access> moving_loads() const {
    std::vector<Access> loads;
    for (const auto& [sweep, axis] : rows_) {
      for (const Access& access : sweep.accesses) {
        const bool is_full = estimate_bytes(access, sweep.axes) >=
                             estimate_points(sweep.axes) * access.element_bytes;
        if (!access.is_store && is_full) add_once(loads, access);
      }
    }
    return loads;
  }

  /// How many values of each element may be live at once.
  [[nodiscard]] int64_t live_values() const {
    return std::clamp<int64_t>(std::ssize(moving_loads()), 1, kMostLive);
  }

  /// The longest row that a team's registers hold. A lone sweep keeps nothing between sweeps, and
  /// gains only from unrolling its few loads, so its limit is the lowest.
  [[nodiscard]] int64_t capacity() const {
    return kRoomyThreads * kMostElementsPerThread / (rows_.size() == 1 ? kMostLive : live_values());
  }

  [[nodiscard]] int row_members(int64_t length, int lanes) const {
    const auto threads_for = [&](int64_t each) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>((length + each - 1) / each)));
    };
    const int wanted = threads_for(
        sketch_.choose("per_thread", kElementsPerThread, {4, 8, 16, kMostElementsPerThread}));
    // One warp needs no barrier.
    if (wanted == 2 * kWarpThreads && live_values() <= 2) return kWarpThreads;

    return std::clamp(wanted, std::min(threads_for(lanes), threads_for_a_line(lanes)),
                      kRoomyThreads);
  }

  /// The threads in a block: `usual`, unless there are so few blocks that only the largest would
  /// fill the device.
  [[nodiscard]] int largest_block(int usual) const {
    if (estimate_parallelism(outer_, plan_, kBlockThreads) >= 2 * sketch_.target().multiprocessors)
      return usual;
    return instructions_ <= kLightInstructions ? kMostThreads : kRoomyThreads;
  }

  [[nodiscard]] int stream_copies(int lanes) const {
    int bytes = 0;
    for (const Access& load : moving_loads()) bytes += load.element_bytes * lanes;
    const auto fitting =
        std::bit_floor<unsigned>(std::clamp(kStreamBytes / std::max(bytes, 1), 1, kStreamCopies));
    return sketch_.choose("copies", instructions_ > 4 * kLightInstructions ? 1 : fitting,
                          {1, 2, 4, 8});
  }

  Sketch& sketch_;
  const Axes& outer_;
  VectorPlan plan_;
  /// `rows_` has the sweeps with inner axes. `columns_` has every sweep, if the plan is for
  /// columns.
  std::vector<Walk> rows_;
  std::vector<Walk> columns_;
  /// The most points in any sweep's row, and the most instructions for one point.
  Index longest_ = 0;
  int instructions_ = 0;
};

}  // namespace

void sketch_sweeps(Sketch& sketch, const Case& which) { TeamSketch(sketch).run(which); }

std::vector<int64_t> row_buckets(const Kernel& kernel, const Target& target) {
  Sketch sketch(kernel, target);
  return TeamSketch(sketch).buckets();
}

}  // namespace braze::gpu
