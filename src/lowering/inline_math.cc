#include "lowering/math.h"
#include "lowering/passes.h"

namespace braze {

Function inline_math(Function function, const Target& target) {
  Rewriter expand([&](const Expr& e) {
    // CUDA's own functions use the special-function units. But its pow is not exact on whole
    // numbers, and its erf is twice as long as ours.
    const bool is_ours = e.is(Op::Pow) || e.is(Op::Random) || e.is(Op::Fma) || e.is(Op::Erf);
    if (target.is_gpu() && !is_ours) return e;
    return expand_math(e, target);
  });
  function.body = rewrite_values(std::move(function.body), expand);
  return function;
}

}  // namespace braze
