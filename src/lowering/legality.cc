// Parameters are only read or only written, so all dependences pass through locals. A local lives
// for one iteration of the loops that its producer and readers share; those loops must therefore
// carry none of its dependences. ISL decides that from the subscripts, which are affine.

#include "lowering/legality.h"

#include <fmt/format.h>
#include <isl/cpp.h>

#include <algorithm>
#include <memory>

#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Far above what a kernel needs, but a bound on the time that any takes.
constexpr unsigned long kMostOperations = 5'000'000;

void check_structure(const Nest& nest, size_t place) {
  const Statement& statement = nest.statements[place];
  const auto require = [&](bool holds, const NestLoop& loop, std::string_view problem) {
    if (!holds) refuse("loop {} of {} {}", loop.variable, nest.name_of(statement), problem);
  };
  const int tasks = nest.statements[0].parallel_depth;
  if (statement.parallel_depth != tasks || (place > 0 && statement.shared_depth < tasks)) {
    refuse("{} does not share the parallel loops", nest.name_of(statement));
  }
  const auto& loops = statement.loops;
  for (int depth = 0; depth < std::ssize(loops); ++depth) {
    const NestLoop& loop = loops[depth];
    if (depth < statement.shared_depth) {
      const auto& before = nest.statements[std::max<size_t>(place, 1) - 1].loops;
      require(place > 0 && depth < std::ssize(before) && before[depth].variable == loop.variable &&
                  before[depth].tiling == loop.tiling,
              loop, "differs from the loop that it is to share");
    }
    const Index& extent = extent_of(loop.variable);
    require(depth >= tasks || (loop.tiling.is_plain() && !mentions_variables(extent)), loop,
            "is tiled or uneven, and cannot be parallel");
    require(!loop.is_reduced || loop.tiling.lanes == 1 || depth + 1 == std::ssize(loops), loop,
            "is a vector reduction, and has to be innermost");
    for (int other = 0; other < std::ssize(loops); ++other) {
      require(!mentions(extent, loops[other].variable) ||
                  (other < depth && loops[other].tiling.is_plain()),
              loop, "has an extent that is not known where it starts");
      require(other == depth || loop.tiling.lanes == 1 || loops[other].tiling.lanes == 1, loop,
              "is not its only vector loop");
    }
  }
}

class DependenceCheck {
 public:
  explicit DependenceCheck(const Nest& nest) : nest_(nest) {
    isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(context_.get(), kMostOperations);
  }

  void run() {
    for (size_t from = 0; from < nest_.statements.size(); ++from) {
      const Statement& producer = nest_.statements[from];
      if (nest_.buffers[producer.stage.buffer].storage != Storage::Local) continue;
      const isl::map writes = access_map(producer, producer.stage.subscripts);
      if (producer.stage.combiner) {
        require_not_carried(writes, writes, producer.parallel_depth, producer, producer);
      }
      for (size_t to = 0; to < nest_.statements.size(); ++to) check_flow(writes, from, to);
    }
  }

 private:
  void check_flow(const isl::map& writes, size_t from, size_t to) {
    const Statement& producer = nest_.statements[from];
    const Statement& reader = nest_.statements[to];
    for (const Expr& read : loads_of(reader.stage.value)) {
      if (read->number != producer.stage.buffer) continue;
      if (to <= from)
        refuse("{} reads {} before it is written", nest_.name_of(reader), nest_.name_of(producer));
      require_not_carried(writes, access_map(reader, read->indices), nest_.common_depth(from, to),
                          producer, reader);
    }
  }

  /// Iterations that touch one element have to agree on each of the first `depth` loops.
  void require_not_carried(const isl::map& writes, const isl::map& reads, int depth,
                           const Statement& producer, const Statement& reader) {
    const isl::map dependence = writes.apply_range(reads.reverse());
    for (int level = 0; level < depth; ++level) {
      const isl::map same_iteration = isl::manage(isl_map_equate(
          isl_map_universe(dependence.space().release()), isl_dim_in, level, isl_dim_out, level));
      if (dependence.is_subset(same_iteration)) continue;
      refuse("loop {} carries the dependence from {} to {}", producer.loops[level].variable,
             nest_.name_of(producer), nest_.name_of(reader));
    }
  }

  /// From iterations to elements. Only numeric bounds are stated, so it holds for all sizes.
  isl::map access_map(const Statement& statement, const std::vector<Index>& subscripts) {
    std::vector<std::string> iterators;
    std::vector<std::string> constraints = {"true"};
    for (const NestLoop& loop : statement.loops) {
      const std::string& x = iterators.emplace_back(fmt::format("x{}", iterators.size()));
      const int64_t last = interval_of(loop.variable).max;
      constraints.push_back(last == Interval::kNoMax ? "0 <= " + x
                                                     : fmt::format("0 <= {} <= {}", x, last));
    }
    std::vector<std::string> elements;
    for (Index rest : subscripts) {
      std::string text;
      for (size_t i = 0; i < iterators.size(); ++i) {
        const Index& axis = statement.loops[i].variable;
        const int64_t stride = coefficient_of(rest, axis).value_or(0).constant().value_or(0);
        if (stride != 0) text += fmt::format("{} * {} + ", stride, iterators[i]);
        rest = rest - axis * stride;
      }
      if (!rest.constant()) internal_error("a local's subscript is not affine: {}", rest);
      elements.push_back(text + to_string(rest));
    }
    return isl::map(context_.get(),
                    fmt::format("{{ [{}] -> [{}] : {} }}", fmt::join(iterators, ", "),
                                fmt::join(elements, ", "), fmt::join(constraints, " and ")));
  }

  const Nest& nest_;
  std::unique_ptr<isl_ctx, void (*)(isl_ctx*)> context_{isl_ctx_alloc(), isl_ctx_free};
};

}  // namespace

void prove_legal(const Nest& nest) {
  try {
    for (size_t place = 0; place < nest.statements.size(); ++place) check_structure(nest, place);
    DependenceCheck(nest).run();
  } catch (const Error& error) {
    refuse("illegal schedule for kernel {}: {}", nest.name, error.what());
  } catch (const isl::exception& error) {
    refuse("the schedule of kernel {} could not be proved legal: {}", nest.name, error.what());
  }
}

}  // namespace braze
