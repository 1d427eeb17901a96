#include "driver/progress.h"

#include <utility>

namespace braze {
namespace {

thread_local ProgressListener* listener = nullptr;

}  // namespace

ProgressListener::ProgressListener(std::function<void(const std::string&)> hear)
    : hear_(std::move(hear)), outer_(std::exchange(listener, this)) {}

ProgressListener::~ProgressListener() { listener = outer_; }

void announce(const std::string& activity) {
  if (listener != nullptr) listener->hear_(activity);
}

}  // namespace braze
