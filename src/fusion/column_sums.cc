#include "fusion/column_sums.h"

#include <algorithm>

namespace braze {
namespace {

/// A team has at least a warp, and holds a row and the sums in its registers.
constexpr int64_t kShortestRow = 128;
constexpr int64_t kLongestRow = 8192;
constexpr int kMostSums = 3;
constexpr int kMostMatrices = 3;
/// How many groups back the rows' group may be.
constexpr int kLongestSearch = 16;

bool folds(const Axes& axes, const Axes& reduced, const Index& kept, const Index& along) {
  return axes == Axes{kept} && reduced == Axes{along};
}

/// Whether the rows of `merged` are contiguous and fit in registers, and need no column's sum.
bool fits_a_team(const Group& merged, const ColumnSums& axes) {
  const auto& [row, column] = axes;
  const auto length = extent_of(column).constant();
  if (!length || *length < kShortestRow || *length > kLongestRow) return false;
  std::vector<Access> matrices;
  int sums = 0;
  for (const GroupedStage& member : merged) {
    const Axes all = member.all_axes();
    const bool is_sum = folds(member.axes, member.reduced, column, row);
    const auto is_read_by_a_row = [&](const GroupedStage& reader) {
      return contains(reader.all_axes(), row) && reads_from(reader, member);
    };
    if (!std::ranges::all_of(all, [&](auto& axis) { return axis == row || axis == column; }) ||
        member.axes.empty() ||
        (!contains(member.axes, row) && std::ranges::any_of(merged, is_read_by_a_row)))
      return false;
    sums += is_sum ? 1 : 0;
    for (const Access& read : member.reads) {
      const bool is_own =
          std::ranges::count(merged, read.buffer, [](auto& m) { return m.store.buffer; }) > 0;
      if (is_own || !mentions(read.offset, row) || !mentions(read.offset, column)) continue;
      if (stride_along(read, column) != Stride::Unit) return false;
      add_once(matrices, read);
    }
  }
  return sums > 0 && sums <= kMostSums && std::ssize(matrices) <= kMostMatrices;
}

/// The two axes of the first fold of `group`, if it has one result axis and one reduced one.
std::optional<std::pair<Index, Index>> first_fold(const Group& group) {
  const auto is_special = [](const GroupedStage& m) { return m.is_contraction || m.stands_alone; };
  const auto fold = std::ranges::find_if(group, [](auto& m) { return !m.reduced.empty(); });
  if (std::ranges::any_of(group, is_special) || fold == group.end() || fold->axes.size() != 1 ||
      fold->reduced.size() != 1)
    return std::nullopt;
  return {{fold->axes[0], fold->reduced[0]}};
}

std::optional<Group> joined_groups(const Group& rows, const Group& columns) {
  const auto own = first_fold(rows);
  const auto other = first_fold(columns);
  if (!own || !other || extent_of(own->first) != extent_of(other->second) ||
      extent_of(own->second) != extent_of(other->first))
    return std::nullopt;
  const auto aligned = align(rows, columns);
  const Group* merged = std::get_if<Group>(&aligned);
  if (merged == nullptr || !fits_a_team(*merged, {own->first, own->second})) return std::nullopt;
  return *merged;
}

}  // namespace

std::optional<ColumnSums> find_column_sums(const Draft& draft) {
  for (const Stage& across : draft) {
    if (across.axes.size() != 1 || across.reduced.size() != 1) continue;
    ColumnSums axes = {across.axes[0], across.reduced[0]};
    const auto is_down = [&](const Stage& s) {
      return folds(s.axes, s.reduced, axes.column, axes.row);
    };
    const auto is_along_rows = [&](const Stage& stage) {
      return std::ranges::any_of(accesses_of(stage, std::not_fn(is_local)),
                                 [&](const Access& access) {
                                   return mentions(access.offset, axes.row) &&
                                          stride_along(access, axes.column) == Stride::Unit;
                                 });
    };
    if (std::ranges::any_of(draft, is_down) && std::ranges::any_of(draft, is_along_rows))
      return axes;
  }
  return std::nullopt;
}

void join_column_sums(std::vector<Group>& groups) {
  for (auto late = groups.begin(); late != groups.end(); ++late) {
    const auto feeds_it = [&](const GroupedStage& producer) {
      return std::ranges::any_of(*late, [&](auto& reader) { return reads_from(reader, producer); });
    };
    for (auto early = late; early != groups.begin() && late - early < kLongestSearch;) {
      if (auto merged = joined_groups(*--early, *late)) {
        *early = *std::move(merged);
        late = groups.erase(late) - 1;
        break;
      }
      if (std::ranges::any_of(*early, feeds_it)) break;
    }
  }
}

}  // namespace braze
