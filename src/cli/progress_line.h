#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "driver/progress.h"

namespace braze {

/// While one lives, and once a second has passed, a terminal shows what the compiler is doing. The
/// line is wiped at the end, so nothing else may print until then.
class ProgressLine {
 public:
  ProgressLine();

 private:
  void draw(const std::stop_token& stop);

  std::mutex mutex_;
  std::string activity_ = "reading the model";
  ProgressListener listener_;
  /// A thread of its own keeps the clock going through a long pass.
  std::jthread painter_;
};

template <typename Work>
auto with_progress(Work work) {
  const ProgressLine line;
  return work();
}

}  // namespace braze
