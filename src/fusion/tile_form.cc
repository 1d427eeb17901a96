#include "fusion/tile_form.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "fusion/online_form.h"
#include "ir/graph/access.h"
#include "ir/kernel/back_to_back.h"

namespace braze {
namespace {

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

bool reads_a_local(const Expr& e) {
  return std::ranges::any_of(loads_of(e), [](const Expr& read) { return is_local(read->number); });
}

/// Makes one axis of `parts`, which a bias that views the keys as a grid has cut the middle into.
Index join_middle(Draft& draft, Axes parts) {
  if (parts.size() == 1) return parts[0];
  const auto closer = std::ranges::find_if(
      draft, [&](const Stage& stage) { return stage.is_contraction() && stage.reduced == parts; });
  std::ranges::sort(parts, std::greater(), [&](const Index& axis) {
    double stride = 0;
    for (const Expr& read : loads_of(closer->value)) {
      if (!is_local(read->number) && read->indices.size() == 1)
        stride += std::abs(estimate(coefficient_of(read->indices[0], axis).value_or(0)));
    }
    return std::pair(stride, name_of(axis));
  });
  Index whole = variable(name_of(parts[0]) + "w", product(extents_of(parts)));
  Substitution values;
  Index rest = whole;
  for (size_t i = parts.size(); i-- > 0; rest = rest / extent_of(parts[i]))
    values.emplace(name_of(parts[i]), i == 0 ? rest : rest % extent_of(parts[i]));
  for (Stage& stage : draft) stage = map_indices(substitute(stage, values), join_remainders);
  return whole;
}

/// Puts second the operand that all rows share. Returns false if `product` is no opener or closer.
bool orient(Stage& product, const Index& middle, const Axes& tile) {
  if (!product.value.is(Op::Mul)) return false;
  const bool closes = product.reduced == Axes{middle};
  const auto is_of_rows = [&](const Expr& e) {
    return closes ? reads_a_local(e) : !mentions(e, middle);
  };
  if (!is_of_rows(product.value[0])) product.value = product.value[1] * product.value[0];
  if (!product.value.is(Op::Mul) || !is_of_rows(product.value[0])) return false;
  if (!closes) return same_axes(product.axes, tile) && !reads_a_local(product.value);
  const auto is_feature_of_left = [&](const Index& axis) {
    return !contains(tile, axis) && mentions(product.value[0], axis);
  };
  return !reads_a_local(product.value[1]) && std::ranges::none_of(product.axes, is_feature_of_left);
}

/// Orients the products. Returns whether every stage has a place in the form.
bool check_roles(Draft& draft, const Index& middle) {
  const Axes rows = common_axes(draft);
  const Axes tile = joined(rows, {middle});
  std::vector<BufferId> closers;
  for (Stage& stage : draft) {
    const bool has_middle = contains(stage.all_axes(), middle);
    if (has_middle && std::ranges::any_of(closers, [&](BufferId id) { return reads(stage, id); }))
      return false;
    if (stage.is_contraction()) {
      if (!orient(stage, middle, tile)) return false;
      if (stage.reduced == Axes{middle}) closers.push_back(stage.buffer);
    } else if (stage.combiner ? stage.reduced != Axes{middle} || !same_axes(stage.axes, rows)
                              : has_middle && !same_axes(stage.axes, tile)) {
      return false;
    }
  }
  return !contains(rows, middle);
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

/// Gives the term of each fold and closer a map of its own, which later terms then read.
/// Every rounding stays as the model has it.
class PassWriter {
 public:
  PassWriter(Draft draft, const Index& middle)
      : pending_(std::move(draft)),
        middle_(middle),
        tile_(joined(common_axes(pending_), {middle})),
        next_local_(unused_local(pending_)) {}

  Draft run() && {
    const auto is_result = [&](const Stage& stage) { return !contains(stage.all_axes(), middle_); };
    Draft results;
    std::ranges::copy_if(pending_, std::back_inserter(results), is_result);
    std::erase_if(pending_, is_result);
    const std::vector<int> passes = passes_over(pending_, middle_);
    Draft stores;
    for (int pass = 0; pass <= std::ranges::max(passes); ++pass) {
      Draft users;
      for (size_t place = 0; place < passes.size(); ++place) {
        Stage stage = pending_[place];
        if (passes[place] != pass || is_opener(stage)) continue;
        if (!stage.combiner) stage.value = replaced(stage.value, names_);
        (stage.combiner ? users : stores).push_back(std::move(stage));
      }
      add_pass(std::move(users));
      add_openers([](const Stage&) { return true; });
    }
    done_.insert(done_.end(), stores.begin(), stores.end());
    done_.insert(done_.end(), results.begin(), results.end());
    return std::move(done_);
  }

 private:
  [[nodiscard]] bool is_opener(const Stage& stage) const {
    return stage.is_contraction() && contains(stage.axes, middle_);
  }

  static Expr term_of(const Stage& stage) {
    return stage.is_contraction() ? stage.value[0] : stage.value;
  }

  void add_openers(const std::function<bool(const Stage&)>& is_needed) {
    for (const Stage& stage : pending_) {
      if (is_opener(stage) && is_needed(stage) &&
          std::ranges::count(done_, stage.buffer, &Stage::buffer) == 0)
        done_.push_back(stage);
    }
  }

  void add_pass(Draft users) {
    // A term that is part of another is shorter, and so is named first.
    std::multimap<size_t, Stage*> by_length;
    for (Stage& stage : users) by_length.emplace(subexpressions(term_of(stage)).size(), &stage);
    for (const auto& [length, user] : by_length) {
      Stage& stage = *user;
      const Expr term = named(term_of(stage));
      stage.value = stage.is_contraction() ? term * stage.value[1] : term;
    }
    std::ranges::remove_copy_if(users, std::back_inserter(done_), &Stage::is_contraction);
    std::ranges::copy_if(users, std::back_inserter(done_), &Stage::is_contraction);
  }

  Expr named(const Expr& original) {
    Expr term = replaced(original, names_);
    // An opener comes just before its first reader, which can then take its tiles from registers.
    add_openers([&](const Stage& opener) {
      return std::ranges::count(loads_of(term), result_of(opener)) > 0;
    });
    if (term->kind == ExprKind::Load && is_local(term->number)) return term;
    done_.push_back(elementwise(next_local_--, {}, tile_, term));
    return names_[term] = result_of(done_.back());
  }

  Draft pending_;
  Index middle_;
  Axes tile_;
  BufferId next_local_;
  ExprMap<Expr> names_;
  Draft done_;
};

}  // namespace

std::optional<Draft> in_tile_form(const Draft& draft, const Target& target) {
  Draft stages = with_locals_inlined(draft);
  const Axes parts = middle_axes(stages);
  const auto has_some = [&](const Stage& stage) {
    const auto count = std::ranges::count_if(
        parts, [&](const Index& axis) { return contains(stage.reduced, axis); });
    return count != 0 && count != std::ssize(parts);
  };
  if (parts.empty() || std::ranges::any_of(stages, has_some)) return std::nullopt;
  const Index middle = join_middle(stages, parts);
  if (!check_roles(stages, middle)) return std::nullopt;
  for (Stage& stage : stages) {
    if (contains(stage.all_axes(), middle)) stage.value = with_guards(stage.value);
  }
  if (auto online = in_online_form(stages, middle, target)) return online;
  return PassWriter(std::move(stages), middle).run();
}

}  // namespace braze
