//   sum    = ["-"] term {("+" | "-") term}
//   term   = factor {"*" factor}
//   factor = number | symbol | function "(" sum {"," sum} ")"
//          | "(" sum ")" | "(" ["-"] factor ("/" | "%") ["-"] factor ")"

#include "ir/text/index_parser.h"

#include <algorithm>
#include <array>

#include "ir/diagnostics.h"
#include "ir/text/syntax.h"

namespace braze::text {
namespace {

constexpr int kMostNesting = 100;
constexpr int kMostArguments = 64;
constexpr size_t kMostTerms = 1000;
constexpr size_t kMostFactors = 64;
constexpr double kMostExpandedTerms = 1e6;

/// The number of terms in `e` if each atom were expanded to the sum of its arguments. That
/// estimates the work of a proof, which replaces atoms by their arguments.
double expanded_terms(const Index& e) {
  double sum = Polynomial::offset(e) != 0 ? 1 : 0;
  for (const Term& term : Polynomial::terms(e)) {
    double terms = 1;
    for (const AtomRef& atom : term.factors) {
      double choices = 0;
      for (const Index& arg : atom->args) choices += expanded_terms(arg);
      terms *= std::max(choices, 1.0);
    }
    sum += terms;
  }
  return std::max(sum, 1.0);
}

void refuse_unless_modest(bool is_modest) {
  if (!is_modest) refuse("the arithmetic on sizes is too involved");
}

Index modest(const Index& e) {
  const auto terms = Polynomial::terms(e);
  refuse_unless_modest(
      terms.size() <= kMostTerms && expanded_terms(e) <= kMostExpandedTerms &&
      std::ranges::all_of(terms, [](const Term& t) { return t.factors.size() <= kMostFactors; }));
  return e;
}

class IndexParser {
 public:
  IndexParser(Scanner& line, const Symbols& symbols) : line_(line), symbols_(symbols) {}

  Index sum() { return rest_of_sum(signed_factor()); }

 private:
  /// A factor with its minus sign not yet applied. The sign goes into the term's first number as
  /// that is parsed, because INT64_MIN cannot be parsed as a positive number and then negated.
  struct Signed {
    Index value;
    bool is_negated;

    [[nodiscard]] Index settled() const { return is_negated ? -value : value; }
  };

  Signed factor(bool is_negated) {
    if (is_digit(line_.peek())) return {line_.magnitude(is_negated), false};
    if (++depth_ > kMostNesting) refuse("a size is nested more than {} deep", kMostNesting);
    const Index value = line_.accept("(") ? parenthesized() : named();
    --depth_;
    return {value, is_negated};
  }

  Signed signed_factor() { return factor(line_.accept("-")); }

  Index rest_of_term(Signed term) {
    while (line_.accept("*")) {
      const Signed next = factor(term.is_negated);
      check_product_is_modest(std::array{term.value, next.value});
      term = {modest(term.value * next.value), next.is_negated};
    }
    return term.settled();
  }

  Index rest_of_sum(const Signed& first) {
    Index total = rest_of_term(first);
    while (line_.accept("+") || line_.peek() == '-')
      total = modest(total + rest_of_term(signed_factor()));
    if (line_.peek() == '/' || line_.peek() == '%')
      refuse("a division needs parentheses of its own, as in ((a + 1) / 2)");
    return total;
  }

  Index parenthesized() {
    const Signed first = signed_factor();
    const bool divides = line_.accept("/");
    Index value;
    if (divides || line_.accept("%")) {
      const Index a = first.settled(), b = signed_factor().settled();
      check_product_is_modest(std::array{a, b});
      value = modest(divides ? a / b : a % b);
    } else {
      value = rest_of_sum(first);
    }
    line_.expect(")");
    return value;
  }

  Index named() {
    if (line_.accept("min")) return fold(min);
    if (line_.accept("max")) return fold(max);
    if (line_.accept("broadcast")) return fold(broadcast_size);
    const std::string name = parse_symbol_name(line_);
    const auto found = symbols_.find(name);
    if (found == symbols_.end()) refuse("the symbol {} is not declared", quote(name));
    return found->second;
  }

  Index fold(Index (*combine)(const Index&, const Index&)) {
    line_.expect("(");
    Index value = sum();
    for (int count = 2; line_.accept(","); ++count) {
      value = modest(combine(value, sum()));
      const Atom* atom = as_atom(value);
      refuse_unless_modest(std::max<size_t>(count, atom ? atom->args.size() : 0) <= kMostArguments);
    }
    line_.expect(")");
    return value;
  }

  Scanner& line_;
  const Symbols& symbols_;
  int depth_ = 0;
};

}  // namespace

std::string parse_symbol_name(Scanner& line) {
  return line.peek() == '"' ? line.quoted() : std::string(line.word("a size"));
}

Index parse_index(Scanner& line, const Symbols& symbols) {
  return IndexParser(line, symbols).sum();
}

void check_product_is_modest(std::span<const Index> factors) {
  double expanded = 1, terms = 1;
  for (const Index& factor : factors) {
    expanded *= expanded_terms(factor);
    terms *=
        std::max<size_t>(Polynomial::terms(factor).size() + (Polynomial::offset(factor) != 0), 1);
  }
  refuse_unless_modest(expanded <= kMostExpandedTerms && terms <= kMostTerms);
}

}  // namespace braze::text
