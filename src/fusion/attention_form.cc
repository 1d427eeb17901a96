// Exporters spell a softmax in many ways. All of them are exp(score - peak), then steps that treat
// a whole row alike: a division, casts, zeros for a masked row. Those commute with the sum over
// keys, and are moved after it.

#include "fusion/attention_form.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "ir/kernel/attention.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

Expr result_of(const Stage& stage) { return load(stage.buffer, stage.value->dtype, {}); }

bool has_part(const Expr& e, const Expr& part) {
  return std::ranges::count(subexpressions(e), part) > 0;
}

Expr replaced(const Expr& e, const ExprMap<Expr>& values) {
  return Rewriter([&](const Expr& part) {
    const auto found = values.find(part);
    return found == values.end() ? part : found->second;
  })(e);
}

/// Inlines each elementwise local into its readers, which leaves only reductions and stores.
Draft with_locals_inlined(const Draft& draft) {
  Draft result;
  ExprMap<Expr> values;
  for (Stage stage : draft) {
    stage.value = replaced(stage.value, values);
    if (is_local(stage.buffer) && !stage.combiner) {
      values.emplace(result_of(stage), stage.value);
    } else {
      result.push_back(std::move(stage));
    }
  }
  return result;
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

std::optional<Index> as_index(const Expr& e) {
  constexpr int64_t kSmall = int64_t{1} << 32;
  if (e->dtype != DType::I64) return std::nullopt;
  if (e->kind == ExprKind::Position && e->operands.empty()) return e->indices[0];
  if (e->kind == ExprKind::Literal && e->number > -kSmall && e->number < kSmall) return e->number;
  return std::nullopt;
}

/// Turns comparisons between positions into guards, which the index algebra can reason about.
Expr with_guards(const Expr& score) {
  return Rewriter([](const Expr& e) {
    if (e->kind != ExprKind::Apply || e->operands.size() != 2) return e;
    if (e.is(Op::And) && e->dtype == DType::Bool) {
      for (const int side : {0, 1}) {
        if (e[side] == integer_literal(DType::Bool, 1)) return e[1 - side];
      }
    }
    const auto a = as_index(e[0]);
    const auto b = as_index(e[1]);
    if (!a || !b) return e;
    if (e.is(Op::Lt) || e.is(Op::Le)) return holds({*b - *a - (e.is(Op::Lt) ? 1 : 0)});
    if (!e.is(Op::Add) && !e.is(Op::Sub)) return e;
    return Expr({.kind = ExprKind::Position,
                 .dtype = DType::I64,
                 .indices = {e.is(Op::Add) ? *a + *b : *a - *b}});
  })(score);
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

/// Moves what is the same for every key out of a sum of weights times values.
class RowSteps {
 public:
  explicit RowSteps(const Draft& stages)
      : product_(result_of(stages[kProduct])),
        score_(result_of(stages[kScore])),
        key_(stages[kTotal].reduced[0]),
        weight_(stages[kTotal].value),
        total_(result_of(stages[kTotal])) {}

  [[nodiscard]] bool varies(const Expr& e) const {
    return mentions(e, key_) || has_part(e, product_) || has_part(e, score_);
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

  Expr product_;
  Expr score_;
  Index key_;
  Expr weight_;
  Expr total_;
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
ExprMap<Expr> fit_to_tensor_cores(Draft& stages, const Expr& shares) {
  const DType dtype = shares->dtype;
  Expr scale = real_literal(dtype, 1);
  if (const auto found = without_scale(stages[kScore].value))
    std::tie(scale, stages[kScore].value) = *found;
  // The logarithm of a float32 power of two, with no special cases to branch on.
  const Expr offset =
      shares == real_literal(dtype, 1)
          ? real_literal(dtype, 0)
          : cast(127 - (bitcast(shares, DType::I32) >> 23), dtype) * std::numbers::ln2;
  Expr& weight = stages[kWeight].value;
  weight = in_form(Form::Approximate, apply(Op::Exp, {fma(weight[0], scale, offset)}));
  const Expr values = stages[kMix].value[1];
  stages[kMix].value =
      cast(cast(result_of(stages[kWeight]), narrow_operand(values)->dtype), dtype) * values;
  return {{result_of(stages[kPeak]), result_of(stages[kPeak]) * scale},
          {result_of(stages[kTotal]), result_of(stages[kTotal]) * shares}};
}

/// The stages of an attention, by `AttentionStage`, but with the sums' terms as the model has them.
std::optional<Draft> find_softmax(const Draft& draft) {
  Draft found;
  std::ranges::copy_if(draft, std::back_inserter(found),
                       [](auto& s) { return s.combiner.has_value(); });
  if (found.size() != 4) return std::nullopt;
  if (found[2].is_contraction()) std::swap(found[2], found[3]);
  Stage& product = found[0];
  Stage& peak = found[1];
  Stage& total = found[2];
  Stage& mix = found[3];
  const bool has_axes =
      product.is_contraction() && mix.is_contraction() && peak.combiner == Op::Max &&
      total.combiner == Op::Add && peak.reduced.size() == 1 && total.reduced == peak.reduced &&
      mix.reduced == peak.reduced && same_axes(product.axes, peak.all_axes()) &&
      same_axes(total.axes, peak.axes) && same_axes(common_axes(draft), peak.axes);
  if (!has_axes) return std::nullopt;

  const BufferId unused = std::ranges::min(draft, {}, &Stage::buffer).buffer - 1;
  Stage score{unused, {}, product.axes, {}, std::nullopt, peak.value};
  total.value = from_score(total.value, score);
  mix.value = from_score(mix.value[0], score) * mix.value[1];
  peak.value = result_of(score);
  score.value = with_guards(score.value);
  const Index& key = peak.reduced[0];
  if (mentions(product.value[0], key)) product.value = product.value[1] * product.value[0];
  const bool has_values =
      total.value.is(Op::Exp) && total.value[0] == peak.value - result_of(peak) &&
      total.value->dtype == mix.value->dtype && !mentions(product.value[0], key) &&
      std::ranges::none_of(loads_of(mix.value[1]), [](auto& e) { return is_local(e->number); });
  if (!has_values) return std::nullopt;
  const Stage weight{unused - 1, {},           product.axes,
                     {},         std::nullopt, softmax_weight(peak.value, result_of(peak))};
  return Draft{product, score, peak, weight, total, mix};
}

}  // namespace

std::optional<Draft> in_attention_form(const Draft& draft, const Target& target) {
  const Draft inlined = with_locals_inlined(draft);
  std::optional<Draft> result = find_softmax(inlined);
  if (!result) return std::nullopt;
  Draft& stages = *result;
  const RowSteps steps(stages);

  // Where every score is minus infinity, the model's weights are NaN and ours are 0.
  const Index keys = extent_of(stages[kPeak].reduced[0]);
  const Expr has_keys = holds({keys - 1});
  const Expr all_masked = equal(result_of(stages[kPeak]), -INFINITY);
  const auto as_written = [&](const Stage& sum) {
    return select(all_masked, select(has_keys, real_literal(sum.value->dtype, NAN), 0),
                  result_of(sum));
  };
  const auto mix = steps.sum(stages[kMix].value[0], result_of(stages[kMix]));
  if (!mix) return std::nullopt;
  // The mix sums `value / shares`, so that it cannot overflow. It is multiplied by `shares` again
  // only after the model's division by the total.
  const DType dtype = stages[kMix].value->dtype;
  const Expr values = stages[kMix].value[1];
  const MatrixInstruction* instruction = find_matrix_instruction(stages[kProduct].value, target);
  const DType narrow = narrow_operand(values)->dtype;
  const bool has_tensor_cores = instruction != nullptr && is_half(narrow) &&
                                instruction->left == narrow && instruction->sum == dtype &&
                                stages[kWeight].value->dtype == dtype;
  // Sums of float16 are far from overflowing, and its weights have no range to spare.
  const bool is_small = has_tensor_cores && narrow == DType::F16;
  const Expr shares = is_small ? real_literal(dtype, 1) : power_of_two_above(keys, dtype);
  const ExprMap<Expr> mixed = {{result_of(stages[kMix]), select(has_keys, *mix * shares, 0)}};
  const ExprMap<Expr> sums = {{result_of(stages[kMix]), as_written(stages[kMix])},
                              {result_of(stages[kTotal]), as_written(stages[kTotal])}};
  for (Stage stage : inlined) {
    if (stage.combiner) continue;
    if (steps.varies(stage.value) || contains(stage.axes, stages[kPeak].reduced[0]))
      return std::nullopt;
    stage.value = replaced(replaced(stage.value, mixed), sums);
    stages.push_back(std::move(stage));
  }

  stages[kTotal].value = result_of(stages[kWeight]);
  if (has_tensor_cores) {
    const ExprMap<Expr> restored = fit_to_tensor_cores(stages, shares);
    for (Stage& stage : std::span(stages).subspan(kAttentionStages))
      stage.value = replaced(stage.value, restored);
  } else {
    stages[kMix].value = result_of(stages[kWeight]) * (values * (1 / shares));
  }
  return result;
}

}  // namespace braze
