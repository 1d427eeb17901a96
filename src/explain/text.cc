#include "explain/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>

#include "support/visible.h"
#include "tuning/report.h"

namespace braze::explain {
namespace {

using tuning::format_time;

/// As "12.5 M".
std::string with_prefix(double amount) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P"};
  size_t power = 0;
  for (; amount >= 999.5 && power + 1 < kPrefixes.size(); ++power) amount /= 1000;
  return fmt::format("{:.3g} {}", amount, kPrefixes[power]);
}

std::string to_string(const TensorText& tensor) {
  if (tensor.kind == TensorText::Kind::Constant) return "constant " + tensor.type;
  return tensor.kind == TensorText::Kind::Temporary
             ? tensor.type
             : fmt::format("'{}' {}", tensor.name, tensor.type);
}

class Writer {
 public:
  explicit Writer(const Explanation& explanation)
      : explanation_(explanation),
        first_launch_(explanation.kernels.size(), explanation.launches.size()),
        kernel_seconds_(explanation.kernels.size()) {
    for (size_t i = 0; i < explanation.launches.size(); ++i) {
      const LaunchText& launch = explanation.launches[i];
      first_launch_[launch.kernel] = std::min(first_launch_[launch.kernel], i);
      if (launch.work) kernel_seconds_[launch.kernel] += launch.work->seconds.value_or(0);
    }
    seconds_ = std::accumulate(kernel_seconds_.begin(), kernel_seconds_.end(), 0.0);
  }

  std::string run() && {
    text_ =
        fmt::format("{}: {} ops in {} launches of {} kernels, for {}\n",
                    visible(explanation_.source), explanation_.op_count,
                    explanation_.launches.size(), explanation_.kernels.size(), explanation_.target);
    std::vector<std::string> sizes;
    sizes.reserve(explanation_.sizes.size());
    for (const auto& [name, size] : explanation_.sizes)
      sizes.push_back(fmt::format("{}={}", name, size));
    if (!sizes.empty()) text_ += visible(fmt::format("At {}", fmt::join(sizes, ", "))) + "\n";
    for (size_t i = 0; i < explanation_.launches.size(); ++i) add_launch(i);
    if (explanation_.roof && seconds_ > 0) add_shares(*explanation_.roof);
    return std::move(text_);
  }

 private:
  /// Prints each value on its own line, with `heading` beside the first.
  void add_field(std::string_view heading, const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      text_ += fmt::format("  {:<9} {}\n", heading, visible(value));
      heading = "";
    }
  }

  void add_tensors(std::string_view heading, const std::vector<TensorText>& tensors) {
    std::vector<std::string> lines;
    lines.reserve(tensors.size());
    for (const TensorText& tensor : tensors) lines.push_back(to_string(tensor));
    add_field(heading, lines);
  }

  void add_launch(size_t position) {
    const LaunchText& launch = explanation_.launches[position];
    const KernelText& kernel = explanation_.kernels[launch.kernel];
    const size_t first = first_launch_[launch.kernel];
    text_ += fmt::format("\n#{} {}{}\n", position, kernel.name,
                         first == position ? "" : fmt::format(", as in #{}", first));
    add_field("nodes", launch.nodes);
    if (!launch.repeats.empty()) add_field("repeats", {launch.repeats + " times"});
    if (launch.chain) {
      add_field("chain", {fmt::format("#{0} to #{1} run together on each band of rows, and #{1} "
                                      "has the work and time of all",
                                      launch.chain->first, launch.chain->second)});
    }
    if (first == position) {
      add_field("shape", {kernel.shape});
      add_tensors("reads", launch.reads);
      add_tensors("writes", launch.writes);
      for (const VariantText& variant : kernel.variants) add_schedule(variant, kernel);
    }
    add_field("bytes", {launch.bytes});
    if (launch.work && (!launch.chain || launch.chain->second == position)) add_work(*launch.work);
    std::vector<std::string> reasons;
    for (const auto& [other, reason] : launch.producers) {
      const std::string& name = explanation_.kernels[explanation_.launches[other].kernel].name;
      reasons.push_back(fmt::format("from #{} {}: {}", other, name, reason));
    }
    add_field("apart", reasons);
  }

  void add_schedule(const VariantText& variant, const KernelText& kernel) {
    std::vector<std::string> lines;
    const bool has_choice = kernel.variants.size() > 1;
    if (has_choice)
      lines.push_back(variant.condition.empty() ? "otherwise:" : "if " + variant.condition + ":");
    std::istringstream steps(variant.schedule);
    for (std::string step; std::getline(steps, step);)
      lines.push_back((has_choice ? "  " : "") + step);
    if (variant.schedule.empty()) lines.emplace_back(has_choice ? "  as defined" : "as defined");
    add_field(&variant == kernel.variants.data() ? "schedule" : "", lines);
  }

  void add_work(const Work& work) {
    add_field("work",
              {fmt::format("{}B, {}op", with_prefix(work.bytes), with_prefix(work.operations))});
    if (const auto [all, single] = work.instructions; all > 0) {
      add_field("code",
                {fmt::format("about {}instructions, {:.0f}% of them on single elements",
                             with_prefix(all) + (all < 999.5 ? "" : " "), 100 * single / all)});
    }
    const double seconds = work.seconds.value_or(0);
    if (seconds <= 0) return;
    add_field("time",
              {fmt::format("{}, {:.1f}% of the run, at {}B/s and {}op/s", format_time(seconds),
                           100 * seconds / seconds_, with_prefix(work.bytes / seconds),
                           with_prefix(work.operations / seconds))});
    if (work.shortfall)
      add_field("slow", {fmt::format("far below its roofline, of which it reaches {:.1f}%",
                                     100 * *work.shortfall)});
  }

  void add_shares(const Roof& roof) {
    text_ += fmt::format(
        "\nThe launches take {} on {} thread{}. A copy reaches {}B/s, and a product {}op/s.\n",
        format_time(seconds_), roof.threads, roof.threads == 1 ? "" : "s",
        with_prefix(roof.bytes_per_second), with_prefix(roof.operations_per_second));
    std::vector<size_t> order(kernel_seconds_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-kernel_seconds_[i], i); });
    for (const size_t kernel : order) {
      text_ += fmt::format("  {:5.1f}% {:>10}  {}\n", 100 * kernel_seconds_[kernel] / seconds_,
                           format_time(kernel_seconds_[kernel]), explanation_.kernels[kernel].name);
    }
  }

  const Explanation& explanation_;
  std::vector<size_t> first_launch_;
  std::vector<double> kernel_seconds_;
  double seconds_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Explanation& explanation) { return Writer(explanation).run(); }

}  // namespace braze::explain
