// Indices as CUDA C++. A size that mentions no variable is the same in every thread, so the host
// computes it and passes it as an argument.

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/cuda/writer.h"

namespace braze {

std::string CudaWriter::size(const Index& e) {
  const auto number = e.constant();
  if (!number) return argument({CudaArgument::Kind::Size, e});

  // A number too wide for the index type occurs only in code that the precondition rules out.
  return value(integer_literal(function_.index_type, *number));
}

std::string CudaWriter::index(const Index& e) {
  const std::vector<Summand> summands = by_variables(e);
  std::string text;
  for (const auto& [factor, signed_size] : summands) {
    const int64_t number = signed_size.constant().value_or(0);
    const bool subtracts = number < 0 && number > INT32_MIN;
    const Index scale = subtracts ? -signed_size : signed_size;
    std::vector<std::string> factors;
    for (const Term& term : Polynomial::terms(factor)) {
      for (const AtomRef& part : term.factors) factors.push_back(atom(*part));
    }
    if (scale != 1 || factors.empty()) factors.push_back(size(scale));
    if (summands.size() == 1 && factors.size() == 1 && !subtracts) return factors[0];
    const char* sign = text.empty() ? (subtracts ? "-" : "") : (subtracts ? " - " : " + ");
    text += fmt::format("{}{}", sign, fmt::join(factors, " * "));
  }
  return text.empty() ? size(0) : "(" + text + ")";
}

std::string CudaWriter::atom(const Atom& atom) {
  if (atom.kind == AtomKind::Variable) {
    const auto found = gathered_.find(atom.name);
    return found != gathered_.end() ? found->second : cuda_name(variable(atom.name, 1));
  }
  const std::vector<Index>& args = atom.args;
  return remember(Digest(atom.digest).add(gathered_key_), [&] {
    if (atom.kind == AtomKind::Div) return quotient(args[0], args[1]);
    std::string text = index(args[0]);
    if (atom.kind == AtomKind::Mod) {
      // As a mask, it is plainly the same in unrolled copies that differ by the modulus.
      if (const uint64_t modulus = args[1].constant().value_or(0); std::has_single_bit(modulus))
        return name(index_type(), fmt::format("{} & {}", text, size(args[1] - 1)));
      const std::string whole = quotient(args[0], args[1]);
      return name(index_type(), fmt::format("{} - {} * {}", text, whole, index(args[1])));
    }
    for (const Index& arg : std::span(args).subspan(1)) {
      const std::string next = index(arg);
      text = atom.kind == AtomKind::Broadcast
                 ? fmt::format("({0} != 1 ? {0} : {1})", text, next)
                 : fmt::format("{}({}, {})", atom.kind == AtomKind::Min ? "min" : "max", bare(text),
                               bare(next));
    }
    return name(index_type(), text);
  });
}

std::string CudaWriter::quotient(const Index& x, const Index& divisor) {
  return remember(
      Polynomial::digest(x).add(Polynomial::digest(divisor)).add(gathered_key_).add("/"), [&] {
        // A divisor is 0 only when there is nothing to compute, so 1 can stand in.
        const Index safe = max(divisor, 1);
        const bool has_multiplier =
            function_.index_type == DType::I32 && !safe.constant() && !mentions_variables(safe);
        const std::string top = bare(index(x));
        const std::string bottom =
            has_multiplier ? argument({CudaArgument::Kind::Divisor, safe}) : bare(index(safe));
        return name(index_type(), fmt::format("{}divide({}, {})",
                                              prove_nonnegative(x) ? "" : "floor_", top, bottom));
      });
}

std::string CudaWriter::condition(const Guard& guard) {
  std::string text;
  for (const Index& slack : guard) {
    // Write `slack >= 0` as `low <= high`, with the negative terms moved to the left.
    Index low = 0;
    for (const auto& [factor, scale] : by_variables(slack)) {
      if (interval_of(scale).max < 0) low = low - factor * scale;
    }
    const std::string left = bare(index(low));
    text += fmt::format("{}{} <= {}", text.empty() ? "" : " && ", left, bare(index(slack + low)));
  }
  return text.empty() ? text : "(" + text + ")";
}

void CudaWriter::with_gathered(const Expr& e, const std::function<void()>& write) {
  std::vector<std::string> operands;
  operands.reserve(e->operands.size());
  for (const Expr& operand : e->operands) operands.push_back(value(operand));
  for (int k = 0; k < std::ssize(operands); ++k) {
    gathered_[name_of(gathered(k, 1))] = fmt::format("{}({})", index_type(), bare(operands[k]));
    gathered_key_.add(e[k]->digest);
  }
  write();
  gathered_key_ = {};
}

}  // namespace braze
