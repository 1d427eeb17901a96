#include "ir/kernel/host_steps.h"

#include <fmt/ranges.h>

namespace braze::host {
namespace {

template <typename AnyStep>
auto children(AnyStep& step) {
  using List = std::conditional_t<std::is_const_v<AnyStep>, const Steps*, Steps*>;
  if (auto* fork = std::get_if<Fork>(&step))
    return std::vector<List>{&fork->if_true, &fork->if_false};
  if (auto* repeat = std::get_if<Repeat>(&step)) return std::vector<List>{&repeat->body};
  return std::vector<List>();
}

template <typename AnySteps, typename Visit>
void visit_all(AnySteps& steps, const Visit& visit) {
  for (auto& step : steps) {
    visit(step);
    for (auto* inner : children(step)) visit_all(*inner, visit);
  }
}

struct Printer {
  const std::function<std::string(size_t)>& launch_text;
  const std::string& indent;

  template <typename... Args>
  [[nodiscard]] std::string line(fmt::format_string<Args...> format, Args&&... args) const {
    return indent + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  [[nodiscard]] std::string nested(const Steps& steps) const {
    return to_string(steps, launch_text, indent + "  ");
  }

  std::string operator()(const Launches& launches) const {
    std::string text;
    for (size_t i = launches.first; i < launches.end; ++i) text += indent + launch_text(i);
    return text;
  }
  std::string operator()(const ReadSizes& read) const {
    return line("read {} from t{}", fmt::join(read.symbols, ", "), read.tensor);
  }
  std::string operator()(const Assign& assign) const {
    std::vector<std::string> parts;
    parts.reserve(assign.definitions.size());
    for (const auto& [symbol, value] : assign.definitions)
      parts.push_back(fmt::format("{} = {}", symbol, value));
    return line("{}", fmt::join(parts, ", "));
  }
  std::string operator()(const Check& check) const {
    std::string text;
    for (const Requirement& each : check.requirements) text += line("check {} >= 0", each.slack);
    return text;
  }
  std::string operator()(const Reserve& reserve) const {
    return line("reserve {} bytes for t{}{}", reserve.bytes, reserve.tensor,
                reserve.kept == 0 ? "" : fmt::format(", keeping {}", reserve.kept));
  }
  std::string operator()(const ReserveScratch& scratch) const {
    return line("reserve scratch for the most bytes of {}", to_string(scratch.bytes));
  }
  std::string operator()(const Swap& swap) const {
    return line("swap t{} and t{}", swap.state, swap.next);
  }
  std::string operator()(const Fork& fork) const {
    return line("if {} > 0:", fork.condition) + nested(fork.if_true) + line("else:") +
           nested(fork.if_false);
  }
  std::string operator()(const Repeat& repeat) const {
    return line("while {} > 0:", repeat.condition) + nested(repeat.body);
  }
};

}  // namespace

std::vector<Steps*> children_of(Step& step) { return children(step); }
std::vector<const Steps*> children_of(const Step& step) { return children(step); }

void for_each_step(Steps& steps, const std::function<void(Step&)>& visit) {
  visit_all(steps, visit);
}

void for_each_step(const Steps& steps, const std::function<void(const Step&)>& visit) {
  visit_all(steps, visit);
}

std::vector<TensorId*> tensors_of(Step& step) {
  if (auto* read = std::get_if<ReadSizes>(&step)) return {&read->tensor};
  if (auto* reserve = std::get_if<Reserve>(&step)) return {&reserve->tensor};
  if (auto* swap = std::get_if<Swap>(&step)) return {&swap->state, &swap->next};
  return {};
}

std::string to_string(const Steps& steps, const std::function<std::string(size_t)>& launch_text,
                      const std::string& indent) {
  std::string text;
  for (const Step::variant& step : steps) text += std::visit(Printer{launch_text, indent}, step);
  return text;
}

}  // namespace braze::host
