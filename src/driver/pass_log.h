#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

#include "codegen/codegen.h"
#include "ir/interruption.h"

namespace braze {

/// Times and verifies passes. If `BRAZE_DUMP` names a folder, writes a numbered file there for each
/// pass that changed something, and the times. Otherwise several threads may run passes at once.
class PassLog {
 public:
  /// If `kept` is given, passes write their notes and listings even without `BRAZE_DUMP`, and each
  /// listing is stored in `kept` under its file extension.
  explicit PassLog(std::map<std::string, std::string>* kept = nullptr);

  /// Runs and times a pass whose result is not IR, so is neither dumped nor verified.
  template <typename Pass, typename... Args>
  auto time(const std::string& name, const Pass& pass, Args&&... args) {
    const ScopedTimer timer{total_of(name)};
    poll_interruption();
    return pass(std::forward<Args>(args)...);
  }

  template <typename Pass, typename... Args>
  auto run(const std::string& name, Pass pass, Args&&... args) {
    auto result = time(name, pass, std::forward<Args>(args)...);
    if (!folder_.empty()) dump(name + ".txt", to_string(result));
    if constexpr (requires { verify(result); }) {
      const ScopedTimer timer{total_of("verify")};
      verify(result);
    }
    return result;
  }

  /// Names the kernel that the next passes work on, for the names of their dump files.
  void set_kernel(const std::string& kernel) {
    if (!folder_.empty()) kernel_ = kernel;
  }
  /// How many threads a compile may use: one if it writes dumps or listings, which have an order.
  [[nodiscard]] int threads() const;
  /// Text that a pass may add to, or null if nothing is dumped or kept.
  std::string* notes(const std::string& name);
  ListingSink listings();
  void finish();

 private:
  struct ScopedTimer {
    ~ScopedTimer() {
      if (total != nullptr)
        *total += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    double* total;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  };

  double* total_of(const std::string& pass) { return folder_.empty() ? nullptr : &seconds_[pass]; }
  void dump(const std::string& name, const std::string& text);

  std::map<std::string, std::string>* kept_;
  std::filesystem::path folder_;
  std::string kernel_;
  std::string last_text_;
  int files_ = 0;
  std::map<std::string, std::string> notes_;
  /// By file extension.
  std::map<std::string, std::string> listings_;
  std::map<std::string, double> seconds_;
};

}  // namespace braze
