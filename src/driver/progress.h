#pragma once

#include <functional>
#include <string>

namespace braze {

/// While a listener exists, it is told what compiles on its own thread are doing, such as "fusing".
/// It is thread-local so that the public `compile` needs no callback parameter.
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
