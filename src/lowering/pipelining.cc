#include "lowering/pipelining.h"

namespace braze {

Block pipelined(const Block& copies, Loop loop, int depth, const std::optional<Index>& end) {
  const std::string name = name_of(loop.variable);
  const Index count = end ? min(extent_of(loop.variable), max(*end, 0)) : extent_of(loop.variable);
  const Index counter = variable(name, count);
  // A group is committed even if it is empty, so that each iteration has one.
  const auto start = [&](const Index& iteration, Block& block) {
    if (const Guard exists = simplify_guard({count - 1 - iteration}); !never_holds(exists))
      block.emplace_back(Conditional{exists, substitute(copies, {{name, iteration}}), {}});
    block.emplace_back(Commit{});
  };

  Block whole;
  for (int iteration = 0; iteration < depth - 1; ++iteration) start(iteration, whole);
  // The barrier also ends the reads of the last iteration, whose memory the next copies take.
  Block body = {Await{depth - 2}, Barrier{}};
  start(counter + depth - 1, body);
  for (Stmt& stmt : substitute(std::move(loop.body), {{name, counter}}))
    body.push_back(std::move(stmt));
  whole.emplace_back(Loop{counter, std::move(body)});
  return whole;
}

}  // namespace braze
