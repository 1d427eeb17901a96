// Exporters spell a softmax in many ways. All of them are exp(score - peak), then steps that treat
// a whole row alike: a division, casts, zeros for a masked row. Those commute with the sum over
// keys, and are moved after it.

#include "fusion/online_form.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/kernel/online_fold.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

bool has_part(const Expr& e, const Expr& part) {
  return std::ranges::count(subexpressions(e), part) > 0;
}

/// `e`, reading the stage `score` in place of that stage's value, and with every round trip through
/// a half type removed.
Expr from_score(const Expr& e, const Stage& score) {
  return Rewriter([](const Expr& part) {
    const bool rounds = part.is(Op::Cast) && part[0].is(Op::Cast) && is_half(part[0]->dtype) &&
                        part[0][0]->dtype == part->dtype;
    return rounds ? part[0][0] : part;
  })(replaced(e, {{score.value, result_of(score)}}));
}

/// A power of two above `keys`, and at most twice that.
Expr power_of_two_above(const Index& keys, DType dtype) {
  const Expr count({.kind = ExprKind::Position, .dtype = DType::I64, .indices = {max(keys, 1)}});
  // Infinity's bits are those of the exponent's field.
  const DType bits = dtype == DType::F64 ? DType::I64 : DType::I32;
  const Expr exponent_field = bitcast(real_literal(dtype, INFINITY), bits);
  return bitcast(bitcast(cast(count, dtype), bits) & exponent_field, dtype) * 2;
}

bool is_infinite(const Expr& e) {
  return e->kind == ExprKind::Literal && std::isinf(real_value(e));
}

/// The stages of a softmax between products. The sums' terms are as the model has them.
struct Softmax {
  Draft openers;
  Stage score;
  Stage peak;
  Stage weight;
  Stage total;
  Draft closers;
};

/// Moves what is the same for every key out of a sum of weights times values.
class RowSteps {
 public:
  explicit RowSteps(const Softmax& softmax)
      : key_(softmax.peak.reduced[0]),
        weight_(softmax.total.value),
        peak_(result_of(softmax.peak)),
        total_(result_of(softmax.total)),
        tiles_{result_of(softmax.score)} {
    for (const Stage& opener : softmax.openers) tiles_.push_back(result_of(opener));
  }

  [[nodiscard]] bool varies(const Expr& e) const {
    return mentions(e, key_) ||
           std::ranges::any_of(tiles_, [&](const Expr& tile) { return has_part(e, tile); });
  }

  /// `term` without the factors that differ by key but depend on no fold, as a dropout's do. They
  /// are added to `factors`.
  [[nodiscard]] Expr without_factors(const Expr& term, std::vector<Expr>& factors) const {
    if (term.is(Op::Cast) && is_float(term->dtype) && is_float(term[0]->dtype))
      return cast(without_factors(term[0], factors), term->dtype);
    if (!term.is(Op::Mul) || has_part(term[0], peak_) == has_part(term[1], peak_)) return term;
    const int side = has_part(term[0], peak_) ? 0 : 1;
    const Expr& other = term[1 - side];
    Expr rest = without_factors(term[side], factors);
    if (varies(other) && !has_part(other, total_)) {
      factors.push_back(other);
      return rest;
    }
    return side == 0 ? rest * other : other * rest;
  }

  /// The sum of `term` times the values, given `mix`, the sum of the bare weight times them.
  [[nodiscard]] std::optional<Expr> sum(const Expr& term, const Expr& mix) const {
    if (term == weight_) return mix;
    if (term->kind == ExprKind::Literal && real_value(term) == 0)
      return real_literal(mix->dtype, 0);
    if (term.is(Op::Cast) && is_float(term->dtype)) return sum(term[0], mix);
    if (term.is(Op::Mul) || term.is(Op::Div)) {
      const int side = term.is(Op::Mul) && varies(term[1]) ? 1 : 0;
      const auto rest = varies(term[1 - side]) ? std::nullopt : sum(term[side], mix);
      if (rest) return apply(term->op, {*rest, cast(term[1 - side], mix->dtype)});
    } else if (term.is(Op::Select)) {
      if (term[0].is(Op::Eq) && is_infinite(term[0][1]) && is_probability(term[0][0]))
        return sum(term[2], mix);
      const Expr condition = for_whole_row(term[0]);
      if (varies(condition)) return std::nullopt;
      const auto a = sum(term[1], mix);
      const auto b = sum(term[2], mix);
      if (a && b) return select(condition, *a, *b);
    }
    return std::nullopt;
  }

 private:
  /// Whether `e` is a normalised weight or a finite number, and so never infinite.
  [[nodiscard]] bool is_probability(const Expr& e) const {
    if (e.is(Op::Select)) return is_probability(e[1]) && is_probability(e[2]);
    if (e->kind == ExprKind::Literal) return !is_infinite(e);
    return e == weight_ * (1 / total_) || e == weight_ / total_;
  }

  /// Rewrites a test of one normalised weight for NaN as a test of the normalised total, which is
  /// the same for every key. If one weight is NaN, then all are.
  [[nodiscard]] Expr for_whole_row(const Expr& condition) const {
    if (condition.is(Op::Not)) return ~for_whole_row(condition[0]);
    if (!condition.is(Op::Eq) || condition[0] != condition[1] || !has_part(condition, total_))
      return condition;
    const auto whole = sum(condition[0], total_);
    return whole ? equal(*whole, *whole) : condition;
  }

  Index key_;
  Expr weight_;
  Expr peak_;
  Expr total_;
  std::vector<Expr> tiles_;
};

/// If `score` is a number from 0 to 1 times the product, wherever it is not masked: that number,
/// and the score without it.
std::optional<std::pair<Expr, Expr>> without_scale(const Expr& score) {
  if (score.is(Op::Mul) && score[1]->kind == ExprKind::Literal && real_value(score[1]) > 0 &&
      real_value(score[1]) <= 1)
    return {{score[1], score[0]}};
  for (const int masked : {1, 2}) {
    if (!score.is(Op::Select) || score[masked] != real_literal(score->dtype, -INFINITY)) continue;
    auto found = without_scale(score[3 - masked]);
    if (!found) break;
    std::vector<Expr> operands = score->operands;
    operands[3 - masked] = found->second;
    return {{found->first, apply(Op::Select, operands)}};
  }
  return std::nullopt;
}

/// Beside tensor cores, the softmax's own instructions set the speed. So the scores' scale and the
/// weights' `share` move into the exponent, where one multiply-add applies both. Returns what the
/// results must then read in place of the peak and the total.
ExprMap<Expr> fit_to_tensor_cores(Softmax& softmax, const Expr& shares) {
  const DType dtype = shares->dtype;
  Expr scale = real_literal(dtype, 1);
  if (const auto found = without_scale(softmax.score.value))
    std::tie(scale, softmax.score.value) = *found;
  // The logarithm of a float32 power of two, with no special cases to branch on.
  const Expr offset =
      shares == real_literal(dtype, 1)
          ? real_literal(dtype, 0)
          : cast(127 - (bitcast(shares, DType::I32) >> 23), dtype) * std::numbers::ln2;
  Expr& weight = softmax.weight.value;
  weight = in_form(Form::Approximate, apply(Op::Exp, {fma(weight[0], scale, offset)}));
  return {{result_of(softmax.peak), result_of(softmax.peak) * scale},
          {result_of(softmax.total), result_of(softmax.total) * shares}};
}

/// The half type in which tensor cores would take the weights, if they take both products.
std::optional<DType> type_for_tensor_cores(const Softmax& softmax, const Target& target) {
  const MatrixInstruction* instruction = find_matrix_instruction(softmax.openers[0].value, target);
  const DType narrow = narrow_operand(softmax.closers[0].value[1])->dtype;
  const bool fits = instruction != nullptr && is_half(narrow) && instruction->left == narrow &&
                    instruction->sum == softmax.weight.value->dtype;
  return fits ? std::optional(narrow) : std::nullopt;
}

std::optional<Softmax> find_softmax(const Draft& draft, const Index& middle) {
  Draft openers;
  Draft folds;
  Draft closers;
  for (const Stage& stage : draft) {
    if (!contains(stage.all_axes(), middle)) continue;
    if (!stage.combiner) return std::nullopt;
    (!stage.is_contraction()        ? folds
     : contains(stage.axes, middle) ? openers
                                    : closers)
        .push_back(stage);
  }
  if (folds.size() != 2 || folds[0].combiner != Op::Max || folds[1].combiner != Op::Add)
    return std::nullopt;
  Stage& peak = folds[0];
  Stage& total = folds[1];
  const BufferId unused = unused_local(draft);
  const Stage score = elementwise(unused, {}, openers[0].axes, peak.value);
  peak.value = result_of(score);
  total.value = from_score(total.value, score);
  for (Stage& closer : closers) {
    closer.value = from_score(closer.value[0], score) * closer.value[1];
    if (closer.value->dtype != total.value->dtype) return std::nullopt;
  }
  if (!total.value.is(Op::Exp) || total.value[0] != peak.value - result_of(peak))
    return std::nullopt;
  const Stage weight =
      elementwise(unused - 1, {}, score.axes, softmax_weight(peak.value, result_of(peak)));
  return Softmax{openers, score, peak, weight, total, closers};
}

}  // namespace

std::optional<Draft> in_online_form(const Draft& draft, const Index& middle, const Target& target) {
  std::optional<Softmax> found = find_softmax(draft, middle);
  if (!found) return std::nullopt;
  Softmax& softmax = *found;
  const RowSteps steps(softmax);
  const DType dtype = softmax.weight.value->dtype;
  const std::optional<DType> narrow = type_for_tensor_cores(softmax, target);
  // Sums of float16 are far from overflowing, and its weights have no range to spare.
  const Expr shares =
      narrow == DType::F16 ? real_literal(dtype, 1) : power_of_two_above(extent_of(middle), dtype);

  // Where every score is minus infinity, the model's weights are NaN and ours are 0.
  const Expr has_keys = holds({extent_of(middle) - 1});
  const Expr all_masked = equal(result_of(softmax.peak), -INFINITY);
  const auto as_written = [&](const Stage& sum) {
    return select(all_masked, select(has_keys, real_literal(dtype, NAN), 0), result_of(sum));
  };
  ExprMap<Expr> mixed;
  ExprMap<Expr> sums = {{result_of(softmax.total), as_written(softmax.total)}};
  Draft weighted;
  for (Stage& closer : softmax.closers) {
    std::vector<Expr> factors;
    const auto mix = steps.sum(steps.without_factors(closer.value[0], factors), result_of(closer));
    if (!mix) return std::nullopt;
    // The sum is multiplied by `shares` again only after the model's division by the total.
    mixed.emplace(result_of(closer), select(has_keys, *mix * shares, 0));
    sums.emplace(result_of(closer), as_written(closer));
    Expr weight = result_of(softmax.weight);
    for (const Expr& factor : factors) weight = weight * cast(factor, dtype);
    if (!factors.empty()) {
      const BufferId local = softmax.weight.buffer - 1 - static_cast<BufferId>(weighted.size());
      weight = result_of(weighted.emplace_back(elementwise(local, {}, softmax.score.axes, weight)));
    }
    const Expr values = closer.value[1];
    closer.value =
        narrow ? cast(cast(weight, *narrow), dtype) * values : weight * (values * (1 / shares));
  }
  softmax.total.value = result_of(softmax.weight);
  const ExprMap<Expr> restored = narrow ? fit_to_tensor_cores(softmax, shares) : ExprMap<Expr>();

  Draft stages = softmax.openers;
  stages.insert(stages.end(), {softmax.score, softmax.peak, softmax.weight, softmax.total});
  stages.insert(stages.end(), weighted.begin(), weighted.end());
  stages.insert(stages.end(), softmax.closers.begin(), softmax.closers.end());
  for (Stage stage : draft) {
    if (stage.combiner) continue;
    stage.value = replaced(replaced(replaced(stage.value, mixed), sums), restored);
    stages.push_back(std::move(stage));
  }
  return stages;
}

}  // namespace braze
