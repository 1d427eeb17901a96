#include "cli/progress_line.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tuning/clock.h"

namespace braze {

ProgressLine::ProgressLine()
    : listener_([this](const std::string& activity) {
        const std::scoped_lock lock(mutex_);
        activity_ = activity;
      }) {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb"))
    return;
  painter_ = std::jthread([this](const std::stop_token& stop) { draw(stop); });
}

void ProgressLine::draw(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  const auto start = tuning::Clock::now();
  std::condition_variable_any timer;
  std::unique_lock lock(mutex_);
  bool is_drawn = false;
  while (!timer.wait_for(lock, stop, is_drawn ? 100ms : 1000ms,
                         [&] { return stop.stop_requested(); })) {
    const std::string line =
        fmt::format("\r{:.0f} s: {}\x1b[K", tuning::seconds_since(start), activity_);
    std::fputs(line.c_str(), stderr);
    is_drawn = true;
  }
  if (is_drawn) std::fputs("\r\x1b[K", stderr);
}

}  // namespace braze
