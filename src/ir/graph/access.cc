#include "ir/graph/access.h"

#include <algorithm>

#include "ir/diagnostics.h"

namespace braze {
namespace {

/// The subscript in an axis of size `from` that `subscript` reads, once the axis has size `to`.
Index broadcast_subscript(const Index& subscript, const Index& from, const Index& to) {
  // A size may be 1 at run time. This is then 0, and otherwise 1.
  const auto moves = [](const Index& size) { return min(size - 1, 1); };
  // Wherever `from` moves, so does `to`. Dropping that factor keeps a chain of broadcasts short.
  const Index wider = moves(to);
  const Atom* implied = as_atom(wider);
  return moves(from) * replace_atoms(subscript, [&](const Atom& atom) {
           const bool is_implied =
               implied != nullptr && atom.kind == AtomKind::Min && atom.digest == implied->digest;
           return is_implied ? std::optional(Index(1)) : std::nullopt;
         });
}

/// `e` with `c*d*(x / d) + c*(x % d) = c*x` applied once, or nothing if that pattern is absent.
std::optional<Index> join_one_remainder(const Index& e) {
  const auto size = [](const Index& x) { return std::ssize(Polynomial::terms(x)); };
  for (const Term& term : Polynomial::terms(e)) {
    for (size_t i = 0; i < term.factors.size(); ++i) {
      const Atom& atom = *term.factors[i];
      if (atom.kind != AtomKind::Mod) continue;
      Term others = term;
      others.factors.erase(others.factors.begin() + static_cast<int>(i));
      const Index c = Polynomial::from({others}, 0);
      const Index& x = atom.args[0];
      const Index& d = atom.args[1];
      const Index pieces = c * d * (x / d) + Polynomial::from({term}, 0);
      if (size(e - pieces) == size(e) - size(pieces)) return e - pieces + c * x;
    }
  }
  return std::nullopt;
}

/// Consecutive axes of a reshape's source, and of its result, that hold the same elements. [A, B,
/// C] to [A*B, C] has two runs: [A, B] with [A*B], and [C] with [C].
struct AxisRun {
  size_t source_begin, source_end, result_begin, result_end;
};

std::vector<AxisRun> matching_runs(std::span<const Index> source, std::span<const Index> result) {
  std::vector<AxisRun> runs;
  size_t i = 0;
  size_t j = 0;
  for (size_t end = 1; end < source.size(); ++end) {
    const Index elements = product(source.subspan(i, end - i));
    for (size_t other = j; other <= result.size(); ++other) {
      if (product(result.subspan(j, other - j)) != elements) continue;
      runs.push_back({i, end, j, other});
      i = end;
      j = other;
      break;
    }
  }
  runs.push_back({i, source.size(), j, result.size()});
  return runs;
}

Position reshaped_position(const Shape& source, std::span<const Index> result,
                           std::span<const Index> position) {
  Position out(source.size());
  for (const auto& [begin, end, from, to] : matching_runs(source, result)) {
    Index rest = flatten(position.subspan(from, to - from), result.subspan(from, to - from));
    size_t first = begin;
    while (first < end && source[first] == 1) ++first;
    for (size_t axis = end; axis-- > first;) {
      out[axis] = axis == first ? rest : rest % source[axis];
      if (axis != first) rest = rest / source[axis];
    }
  }
  return out;
}

}  // namespace

Index join_remainders(Index e) {
  while (auto joined = join_one_remainder(e)) e = *joined;
  return e;
}

Index flatten(std::span<const Index> position, std::span<const Index> shape) {
  Index offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = join_remainders(offset * shape[axis] + position[axis]);
  }
  return offset;
}

Position viewed_position(const Node& node, const Shape& source, const Position& position) {
  Position out = position;
  switch (node.op) {
    case Op::Reshape:
      return reshaped_position(source, node.shape, position);
    case Op::Transpose:
      for (size_t axis = 0; axis < out.size(); ++axis) out[node.axes[axis]] = position[axis];
      return out;
    case Op::Broadcast:
      for (size_t axis = 0; axis < out.size(); ++axis) {
        if (source[axis] != node.shape[axis])
          out[axis] = broadcast_subscript(out[axis], source[axis], node.shape[axis]);
      }
      return out;
    case Op::Slice:
      out[node.axes[0]] = node.indices[0] + position[node.axes[0]] * node.step;
      return out;
    case Op::Strided:
      out.assign(source.size(), 0);
      for (size_t axis = 0; axis < position.size(); ++axis) {
        Index& moved = out[node.axes[axis]];
        moved = moved + position[axis] * node.indices[axis];
      }
      return out;
    case Op::Concat:
    case Op::Gather:
    case Op::Scatter:
    case Op::Scan:
    case Op::Sort:
    case Op::Reduce:
    case Op::Dot:
    BRAZE_CASES(BRAZE_HOST_OPS)
    BRAZE_CASES(BRAZE_SOURCE_OPS)
    BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
      break;
  }
  internal_error("{} is not a view", info(node.op).name);
}

bool joins_axes(const Shape& source, const Shape& result) {
  return std::ranges::any_of(matching_runs(source, result), [&](const AxisRun& run) {
    const auto sizes =
        std::span(source).subspan(run.source_begin, run.source_end - run.source_begin);
    return std::ssize(sizes) - std::ranges::count(sizes, Index(1)) > 1;
  });
}

bool is_padding(const Graph& graph, const Node& node) {
  const auto is_data = [&](NodeId id) { return !uniform_value(graph, id); };
  return node.op == Op::Concat && std::ranges::count_if(node.operands, is_data) <= 1;
}

}  // namespace braze
