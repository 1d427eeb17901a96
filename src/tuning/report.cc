#include "tuning/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "support/visible.h"

namespace braze::tuning {
namespace {

std::string line(std::string_view kernel, std::string_view launches, std::string_view before,
                 std::string_view after, std::string_view speed, std::string_view trials,
                 std::string_view settings) {
  const std::string text = fmt::format("{:14} {:>8} {:>10} {:>10} {:>6} {:>6}  {}", kernel,
                                       launches, before, after, speed, trials, visible(settings));
  return text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
}

std::string line(const Finding& finding) {
  const std::string launches = finding.launches > 0 ? std::to_string(finding.launches) : "";
  const std::string trials = std::to_string(finding.trials);
  const std::string& remark = finding.settings;
  // A kernel in a branch that was not taken has a time of 0.
  if (!finding.before || !finding.after || *finding.after == 0)
    return line(finding.kernel, launches, "-", "-", "-", trials, remark);
  return line(finding.kernel, launches, format_time(*finding.before), format_time(*finding.after),
              fmt::format("{:.2f}x", *finding.before / *finding.after), trials, remark);
}

std::string table(std::span<const Finding> findings) {
  const auto& [target, machine, threads] = findings[0].hardware;
  std::string text = fmt::format("{} on {}", target, visible(machine));
  if (threads > 0) text += fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s");
  if (!findings[0].sizes.empty()) text += ", at " + visible(findings[0].sizes);
  text += "\n" + line("kernel", "launches", "before", "after", "speed", "trials", "settings");

  Finding total{.hardware = {}, .kernel = "total", .sizes = "", .launches = 0};
  for (const Finding& finding : findings) {
    text += line(finding);
    if (!finding.failures.empty())
      text += fmt::format("  {} failed, the last because {}\n", finding.failures.size(),
                          visible(finding.failures.back()));
    total.trials += finding.trials;
    if (!finding.before || !finding.after) continue;
    // The kernels' lines already count the time of the better fusion, so a fusion's line adds only
    // the time that it saved.
    const auto launches = static_cast<double>(finding.launches);
    const double replaced = finding.is_fusion ? *finding.after : 0;
    total.before = total.before.value_or(0) + (*finding.before - replaced) * launches;
    total.after = total.after.value_or(0) + (*finding.after - replaced) * launches;
  }
  return text + line(total);
}

}  // namespace

std::string to_string(const Report& report) {
  std::string text;
  for (auto first = report.findings.begin(); first != report.findings.end();) {
    const auto end = std::find_if(first, report.findings.end(), [&](const Finding& finding) {
      return finding.hardware != first->hardware || finding.sizes != first->sizes;
    });
    text += table({first, end}) + "\n";
    first = end;
  }
  return text +
         fmt::format("{} new measurement{}\n", report.measured, report.measured == 1 ? "" : "s");
}

std::string format_time(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

}  // namespace braze::tuning
