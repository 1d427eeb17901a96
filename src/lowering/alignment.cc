#include "lowering/alignment.h"

#include <algorithm>

namespace braze {
namespace {

class Aligner {
 public:
  Aligner(const Index& axis, int lanes, Guard& assumed)
      : axis_(axis), lanes_(lanes), assumed_(assumed) {}

  [[nodiscard]] Index offset(const Index& e) const {
    const auto stride = coefficient_of(e, axis_);
    if (!stride || interval_of(*stride).max != 1) return e;
    const Index start = e - axis_ * *stride;
    const auto is_hopeless = [&](const Summand& part) {
      return Polynomial::offset(part.size) % lanes_ != 0 && part.size.constant();
    };
    if (mentions_variables(*stride) || std::ranges::any_of(by_variables(start), is_hopeless))
      return e;
    assumed_.push_back(*stride - 1);
    return axis_ + rounded(start);
  }

  [[nodiscard]] Index slack(const Index& e) const {
    const int64_t step = coefficient_of(e, axis_).value_or(0).constant().value_or(0);
    if (std::abs(step) != 1) return e;
    const Index fixed = axis_ * step + Polynomial::offset(e);
    return fixed + rounded(e - fixed);
  }

 private:
  [[nodiscard]] Index rounded(const Index& e) const {
    Index result = 0;
    for (const auto& [factor, size] : by_variables(e))
      result = result + factor * assume_multiple(size, lanes_, assumed_);
    return result;
  }

  const Index& axis_;
  int lanes_;
  Guard& assumed_;
};

}  // namespace

Index assume_multiple(const Index& size, int factor, Guard& assumed) {
  if (size.constant() || size % factor == 0) return size;
  // Round the positive form, so that a size and its negation round alike.
  if (Polynomial::terms(size)[0].coefficient < 0) return -assume_multiple(-size, factor, assumed);
  assumed.push_back(-(size % factor));
  return size / factor * factor;
}

Stage assume_aligned(Stage stage, std::span<const Buffer> buffers, const Index& axis, int lanes,
                     Guard& assumed) {
  const Aligner aligner(axis, lanes, assumed);
  const auto is_parameter = [&](int64_t id) { return buffers[id].storage != Storage::Local; };
  if (is_parameter(stage.buffer)) stage.subscripts[0] = aligner.offset(stage.subscripts[0]);
  stage.value = Rewriter([&](const Expr& e) {
    ExprNode node = *e;
    if (e->kind == ExprKind::Load && is_parameter(e->number))
      node.indices[0] = aligner.offset(e->indices[0]);
    for (Index& slack : node.guard) slack = aligner.slack(slack);
    return Expr(std::move(node));
  })(stage.value);
  return stage;
}

}  // namespace braze
