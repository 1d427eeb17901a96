#pragma once

#include <functional>

namespace braze::runtime {

/// Starts a detached thread that blocks the host program's signals. Returns false if the system
/// cannot create the thread.
bool start_background_thread(const char* name, std::function<void()> body);

}  // namespace braze::runtime
