#include "runtime/threads/background_thread.h"

#include <pthread.h>

#include <system_error>
#include <thread>
#include <utility>

#include "support/signals_blocked.h"

namespace braze::runtime {

bool start_background_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's signal mask.
  const SignalsBlocked blocked;
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace braze::runtime
