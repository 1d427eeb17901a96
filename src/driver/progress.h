#pragma once

#include <functional>
#include <string>

namespace braze {

/// While one lives, it hears what its own thread's compiles are doing, as "fusing". It is kept
/// for the thread so that `compile`, which is public, need take no callback.
class ProgressListener {
 public:
  explicit ProgressListener(std::function<void(const std::string&)> hear);
  ProgressListener(const ProgressListener&) = delete;
  ProgressListener& operator=(const ProgressListener&) = delete;
  ~ProgressListener();

 private:
  friend void announce(const std::string& activity);

  std::function<void(const std::string&)> hear_;
  ProgressListener* outer_;
};

void announce(const std::string& activity);

}  // namespace braze
