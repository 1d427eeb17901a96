// Polynomials: their canonical form, arithmetic, substitution and text.

#include "ir/index/index.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/index/atoms.h"

namespace braze {

struct Dim::Terms {
  std::vector<Term> list;
  Digest digest;
};

namespace {

bool same_factors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors,
                            [](auto& x, auto& y) { return x->digest == y->digest; });
}

bool factors_before(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_before);
}

void append_scaled(std::vector<Term>& out, const Index& e, int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : Polynomial::terms(e)) {
    out.push_back({checked_mul(term.coefficient, scale), term.factors});
  }
}

/// `a + b * scale`
Index add_scaled(const Index& a, const Index& b, int64_t scale) {
  const int64_t offset =
      checked_add(Polynomial::offset(a), checked_mul(Polynomial::offset(b), scale));
  if (b.constant()) return Polynomial::with_offset(a, offset);
  if (a.constant() && scale == 1) return Polynomial::with_offset(b, offset);
  std::vector<Term> terms;
  terms.reserve(Polynomial::terms(a).size() + Polynomial::terms(b).size());
  append_scaled(terms, a, 1);
  append_scaled(terms, b, scale);
  return Polynomial::from(std::move(terms), offset);
}

bool is_leaf(const Atom& atom) {
  return atom.kind == AtomKind::Symbol || atom.kind == AtomKind::Variable;
}

bool is_variable(const Atom& atom) { return atom.kind == AtomKind::Variable; }

template <typename Predicate>
bool any_leaf(const Index& e, const Predicate& holds);

template <typename Predicate>
bool any_leaf(const Atom& atom, const Predicate& holds) {
  if (is_leaf(atom)) return holds(atom);
  return std::ranges::any_of(atom.args, [&](const Index& arg) { return any_leaf(arg, holds); });
}

template <typename Predicate>
bool any_leaf(const Index& e, const Predicate& holds) {
  for (const Term& term : Polynomial::terms(e)) {
    for (const AtomRef& atom : term.factors) {
      if (any_leaf(*atom, holds)) return true;
    }
  }
  return false;
}

Index rebuild(const Atom& atom, const std::vector<Index>& args) {
  const auto fold = [&](Index (*combine)(const Index&, const Index&)) {
    Index result = args[0];
    for (size_t i = 1; i < args.size(); ++i) result = combine(result, args[i]);
    return result;
  };
  switch (atom.kind) {
    case AtomKind::Variable:
      return variable(atom.name, args[0]);
    case AtomKind::Div:
      return args[0] / args[1];
    case AtomKind::Mod:
      return args[0] % args[1];
    case AtomKind::Min:
      return fold(min);
    case AtomKind::Max:
      return fold(max);
    case AtomKind::Broadcast:
      return broadcast_size(args);
    case AtomKind::Symbol:
      break;
  }
  internal_error("a symbol has no arguments");
}

/// Whether `values` replaces a leaf of `e`, or a leaf in the extent of one of its variables.
bool is_touched(const Index& e, const Substitution& values) {
  return any_leaf(e, [&](const Atom& leaf) {
    return values.contains(leaf.name) || (!leaf.args.empty() && is_touched(leaf.args[0], values));
  });
}

/// `atom` after the replacements, or nothing if they leave it unchanged.
std::optional<Index> replace_atom(const Atom& atom, const AtomReplacer& replacement) {
  if (auto value = replacement(atom)) return value;
  std::vector<Index> args;
  args.reserve(atom.args.size());
  for (const Index& arg : atom.args) args.push_back(replace_atoms(arg, replacement));
  if (args == atom.args) return std::nullopt;
  return rebuild(atom, args);
}

int64_t evaluate_atom(const Atom& atom, const std::function<int64_t(const Atom&)>& leaf_value) {
  if (is_leaf(atom)) return leaf_value(atom);
  int64_t result = evaluate(atom.args[0], leaf_value);
  for (const Index& arg : std::span(atom.args).subspan(1)) {
    const int64_t next = evaluate(arg, leaf_value);
    switch (atom.kind) {
      case AtomKind::Div:
        result = floor_div(result, next);
        break;
      case AtomKind::Mod:
        result = floor_mod(result, next);
        break;
      case AtomKind::Min:
        result = std::min(result, next);
        break;
      case AtomKind::Max:
        result = std::max(result, next);
        break;
      case AtomKind::Broadcast:
        result = result == 1 ? next : result;
        break;
      case AtomKind::Symbol:
      case AtomKind::Variable:
        break;
    }
  }
  return result;
}

std::string plain_name(const Atom& leaf) { return leaf.name; }

std::string join(std::span<const Index> list, const LeafText& leaf_text) {
  std::string text;
  for (const Index& e : list) text += (text.empty() ? "" : ", ") + to_string(e, leaf_text);
  return text;
}

std::string atom_text(const Atom& atom, const LeafText& leaf_text) {
  const auto operand = [&](const Index& e) {
    const std::string text = to_string(e, leaf_text);
    return e.constant() || as_atom(e) ? text : "(" + text + ")";
  };
  switch (atom.kind) {
    case AtomKind::Symbol:
    case AtomKind::Variable:
      break;
    case AtomKind::Div:
      return "(" + operand(atom.args[0]) + " / " + operand(atom.args[1]) + ")";
    case AtomKind::Mod:
      return "(" + operand(atom.args[0]) + " % " + operand(atom.args[1]) + ")";
    case AtomKind::Min:
      return "min(" + join(atom.args, leaf_text) + ")";
    case AtomKind::Max:
      return "max(" + join(atom.args, leaf_text) + ")";
    case AtomKind::Broadcast:
      return "broadcast(" + join(atom.args, leaf_text) + ")";
  }
  return leaf_text(atom);
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw IndexOverflow();
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw IndexOverflow();
  return product;
}

bool atom_before(const AtomRef& a, const AtomRef& b) {
  // Variables first, so that a term reads as a variable times its stride.
  const auto key = [](const Atom& atom) {
    return std::tuple<bool, AtomKind, std::string_view, Digest>(atom.kind == AtomKind::Symbol,
                                                                atom.kind, atom.name, atom.digest);
  };
  return a != b && key(*a) < key(*b);
}

Index make_atom(AtomKind kind, std::vector<Index> args, std::string name, Interval interval) {
  if (kind != AtomKind::Symbol) interval = interval_from_args(kind, args);
  Digest digest;
  digest.add(static_cast<int64_t>(kind)).add(name).add(interval.min).add(interval.max);
  int depth = 0;
  for (const Index& arg : args) {
    digest.add(Polynomial::digest(arg));
    for (const Term& term : Polynomial::terms(arg)) {
      for (const AtomRef& atom : term.factors) depth = std::max(depth, atom->depth + 1);
    }
  }
  if (kind != AtomKind::Symbol) depth = std::max(depth, 1);
  return Polynomial::from(std::make_shared<const Atom>(
      Atom{kind, std::move(name), std::move(args), interval, depth, digest}));
}

std::span<const Term> Polynomial::terms(const Index& e) {
  return e.terms_ ? std::span<const Term>(e.terms_->list) : std::span<const Term>();
}

Digest Polynomial::digest(const Index& e) {
  Digest digest = e.terms_ ? e.terms_->digest : Digest{};
  return digest.add(e.constant_);
}

Index Polynomial::from(std::vector<Term> terms, int64_t offset) {
  std::ranges::sort(terms, factors_before);
  Dim::Terms merged;
  merged.list.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!merged.list.empty() && same_factors(merged.list.back(), term)) {
      merged.list.back().coefficient =
          checked_add(merged.list.back().coefficient, term.coefficient);
    } else {
      merged.list.push_back(std::move(term));
    }
  }
  std::erase_if(merged.list, [](const Term& term) { return term.coefficient == 0; });
  Index result = offset;
  if (merged.list.empty()) return result;
  for (const Term& term : merged.list) {
    merged.digest.add(term.coefficient);
    for (const AtomRef& atom : term.factors) merged.digest.add(atom->digest);
  }
  result.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
  return result;
}

Dim Dim::named(const std::string& name, DimRange range) {
  if (range.min < 0 || range.min > range.max) {
    refuse("dimension '{}': {}:{} is not a range of sizes", name, range.min, range.max);
  }
  if (range.min == range.max) return range.min;
  const std::string escape = name.starts_with('$') || name.starts_with('\\') ? "\\" : "";
  return symbol(escape + name, {range.min, range.max});
}

std::string given_name(const Atom& symbol) {
  return symbol.name.substr(symbol.name.starts_with('\\') ? 1 : 0);
}

Index symbol(const std::string& name, Interval range) {
  return make_atom(AtomKind::Symbol, {}, name, range);
}

Index variable(const std::string& name, const Index& extent) {
  return make_atom(AtomKind::Variable, {extent}, name);
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  return a.terms_ && b.terms_ ? a.terms_->digest == b.terms_->digest : a.terms_ == b.terms_;
}

Dim operator+(const Dim& a, const Dim& b) { return add_scaled(a, b, 1); }

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return add_scaled(a, b, -1); }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  terms.reserve((Polynomial::terms(a).size() + 1) * (Polynomial::terms(b).size() + 1) - 1);
  append_scaled(terms, a, Polynomial::offset(b));
  append_scaled(terms, b, Polynomial::offset(a));
  for (const Term& x : Polynomial::terms(a)) {
    for (const Term& y : Polynomial::terms(b)) {
      Term term{checked_mul(x.coefficient, y.coefficient), {}};
      term.factors.reserve(x.factors.size() + y.factors.size());
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), atom_before);
      terms.push_back(std::move(term));
    }
  }
  return Polynomial::from(std::move(terms),
                          checked_mul(Polynomial::offset(a), Polynomial::offset(b)));
}

Index product(std::span<const Index> factors) {
  Index result = 1;
  for (const Index& factor : factors) result = result * factor;
  return result;
}

const Atom* as_atom(const Index& e) {
  const auto terms = Polynomial::terms(e);
  const bool lone = Polynomial::offset(e) == 0 && terms.size() == 1 && terms[0].coefficient == 1 &&
                    terms[0].factors.size() == 1;
  return lone ? terms[0].factors[0].get() : nullptr;
}

const std::string& name_of(const Index& leaf) {
  const Atom* atom = as_atom(leaf);
  if (!atom || !is_leaf(*atom)) internal_error("{} has no name", leaf);
  return atom->name;
}

const Index& extent_of(const Index& variable) {
  const Atom* atom = as_atom(variable);
  if (!atom || atom->kind != AtomKind::Variable) internal_error("{} is no variable", variable);
  return atom->args[0];
}

void for_each_atom(const Index& e, const std::function<void(const AtomRef&)>& visit) {
  for (const Term& term : Polynomial::terms(e)) {
    for (const AtomRef& atom : term.factors) {
      visit(atom);
      if (is_leaf(*atom)) continue;
      for (const Index& arg : atom->args) for_each_atom(arg, visit);
    }
  }
}

bool mentions(const Index& e, const Index& leaf) {
  const std::string& name = name_of(leaf);
  return any_leaf(e, [&](const Atom& atom) { return atom.name == name; });
}

bool mentions_variables(const Index& e) { return any_leaf(e, is_variable); }

std::optional<Index> coefficient_of(const Index& e, const Index& leaf) {
  const std::string& name = name_of(leaf);
  const auto is_it = [&](const Atom& atom) { return atom.name == name; };
  std::vector<Term> cofactors;
  for (const Term& term : Polynomial::terms(e)) {
    if (std::ranges::none_of(term.factors, [&](auto& atom) { return any_leaf(*atom, is_it); }))
      continue;
    Term rest{term.coefficient, {}};
    for (const AtomRef& atom : term.factors) {
      if (!any_leaf(*atom, is_it)) {
        rest.factors.push_back(atom);
      } else if (!is_leaf(*atom)) {
        return std::nullopt;
      }
    }
    const size_t power = term.factors.size() - rest.factors.size();
    if (power > 1) return std::nullopt;
    if (power == 1) cofactors.push_back(std::move(rest));
  }
  return Polynomial::from(std::move(cofactors), 0);
}

std::vector<Summand> by_variables(const Index& e) {
  std::vector<Summand> summands;
  Index fixed = Polynomial::offset(e);
  for (const Term& term : Polynomial::terms(e)) {
    Term moving{1, {}};
    Term still{term.coefficient, {}};
    for (const AtomRef& atom : term.factors) {
      (any_leaf(*atom, is_variable) ? moving : still).factors.push_back(atom);
    }
    const Summand next{Polynomial::from({moving}, 0), Polynomial::from({still}, 0)};
    const auto same = std::ranges::find(summands, next.factor, &Summand::factor);
    if (next.factor == 1) {
      fixed = fixed + next.size;
    } else if (same == summands.end()) {
      summands.push_back(next);
    } else {
      same->size = same->size + next.size;
    }
  }
  if (fixed != 0) summands.push_back({1, fixed});
  return summands;
}

Index substitute(const Index& e, const Substitution& values) {
  if (!is_touched(e, values)) return e;
  return replace_atoms(e, [&](const Atom& atom) -> std::optional<Index> {
    const auto found = is_leaf(atom) ? values.find(atom.name) : values.end();
    return found != values.end() ? std::optional(found->second) : std::nullopt;
  });
}

Index replace_atoms(const Index& e, const AtomReplacer& replacement) {
  std::vector<Term> terms;
  int64_t offset = Polynomial::offset(e);
  bool changed = false;
  for (const Term& term : Polynomial::terms(e)) {
    Term kept{term.coefficient, {}};
    Index replaced = 1;
    for (const AtomRef& atom : term.factors) {
      if (auto value = replace_atom(*atom, replacement)) {
        replaced = replaced * *value;
      } else {
        kept.factors.push_back(atom);
      }
    }
    if (kept.factors.size() == term.factors.size()) {
      terms.push_back(std::move(kept));
      continue;
    }
    changed = true;
    replaced = replaced * Polynomial::from({std::move(kept)}, 0);
    append_scaled(terms, replaced, 1);
    offset = checked_add(offset, Polynomial::offset(replaced));
  }
  return changed ? Polynomial::from(std::move(terms), offset) : e;
}

std::vector<Index> substitute(std::span<const Index> list, const Substitution& values) {
  std::vector<Index> result;
  result.reserve(list.size());
  for (const Index& e : list) result.push_back(substitute(e, values));
  return result;
}

int64_t evaluate(const Index& e, const std::function<int64_t(const Atom&)>& leaf_value) {
  int64_t sum = Polynomial::offset(e);
  for (const Term& term : Polynomial::terms(e)) {
    int64_t value = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      value = checked_mul(value, evaluate_atom(*atom, leaf_value));
    }
    sum = checked_add(sum, value);
  }
  return sum;
}

std::string to_string(const Index& e, const LeafText& leaf_text) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (!factors.empty()) magnitude = magnitude == "1" ? factors : factors + "*" + magnitude;
    if (coefficient < 0) {
      text += text.empty() ? "-" : " - ";
    } else if (!text.empty()) {
      text += " + ";
    }
    text += magnitude;
  };
  for (const Term& term : Polynomial::terms(e)) {
    std::string factors;
    for (const AtomRef& atom : term.factors) {
      factors += (factors.empty() ? "" : "*") + atom_text(*atom, leaf_text);
    }
    append(term.coefficient, factors);
  }
  if (text.empty() || Polynomial::offset(e) != 0) append(Polynomial::offset(e), "");
  return text;
}

std::string to_string(const Dim& dim) { return to_string(dim, plain_name); }

std::string to_string(std::span<const Index> list) { return "[" + join(list, plain_name) + "]"; }

}  // namespace braze
