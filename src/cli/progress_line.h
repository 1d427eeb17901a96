#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "driver/progress.h"

namespace braze {

/// Shows on a terminal what the compiler is doing, from one second after construction. The line is
/// erased on destruction, and nothing else may print until then.
class ProgressLine {
 public:
  ProgressLine();

 private:
  void draw(const std::stop_token& stop);

  std::mutex mutex_;
  std::string activity_ = "reading the model";
  ProgressListener listener_;
  /// Drawing has its own thread, so that the clock keeps going during a long pass.
  std::jthread painter_;
};

template <typename Work>
auto with_progress(Work work) {
  const ProgressLine line;
  return work();
}

}  // namespace braze
