#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

#include "codegen/codegen.h"
#include "ir/interruption.h"

namespace braze {

/// Times and verifies passes. If `BRAZE_DUMP` names a folder, writes a numbered file there for each
/// pass that changed something, and the times.
class PassLog {
 public:
  /// If `kept` is given, passes write their notes and listings even without `BRAZE_DUMP`, and each
  /// listing is stored in `kept` under its file extension.
  explicit PassLog(std::map<std::string, std::string>* kept = nullptr);

  /// Runs and times a pass whose result is not IR, so is neither dumped nor verified.
  template <typename Pass, typename... Args>
  auto time(const std::string& name, const Pass& pass, Args&&... args) {
    const ScopedTimer timer{seconds_[name]};
    poll_interruption();
    return pass(std::forward<Args>(args)...);
  }

  template <typename Pass, typename... Args>
  auto run(const std::string& name, Pass pass, Args&&... args) {
    auto result = time(name, pass, std::forward<Args>(args)...);
    if (!folder_.empty()) dump(name + ".txt", to_string(result));
    if constexpr (requires { verify(result); }) {
      const ScopedTimer timer{seconds_["verify"]};
      verify(result);
    }
    return result;
  }

  /// Names the kernel that the next passes work on, for the names of their dump files.
  void set_kernel(std::string kernel) { kernel_ = std::move(kernel); }
  /// Text that a pass may add to, or null if nothing is dumped or kept.
  std::string* notes(const std::string& name);
  ListingSink listings();
  void finish();

 private:
  struct ScopedTimer {
    ~ScopedTimer() {
      total += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    double& total;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  };

  void dump(const std::string& name, const std::string& text);

  std::map<std::string, std::string>* kept_;
  std::filesystem::path folder_;
  std::string kernel_;
  std::string last_text_;
  int files_ = 0;
  std::map<std::string, std::string> notes_;
  std::map<std::string, double> seconds_;
};

}  // namespace braze
