#include "runtime/threads/background_thread.h"

#include <pthread.h>

#include <exception>
#include <thread>
#include <utility>

#include "support/signals_blocked.h"

namespace braze::runtime {

bool start_background_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's signal mask.
  const SignalsBlocked blocked;
  try {
    // Both threads set the name, so that neither ever sees the new one without it.
    std::thread thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
    pthread_setname_np(thread.native_handle(), name);
    thread.detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace braze::runtime
