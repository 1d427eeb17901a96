#pragma once

#include <functional>

namespace braze::runtime {

/// Starts a detached thread that takes none of the host program's signals. Returns false if the
/// system refuses one.
bool start_background_thread(const char* name, std::function<void()> body);

}  // namespace braze::runtime
