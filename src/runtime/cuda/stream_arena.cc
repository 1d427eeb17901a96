#include "runtime/cuda/stream_arena.h"

#include <map>
#include <utility>

#include "runtime/cuda/context.h"

namespace braze::runtime::cuda {

std::shared_ptr<StreamArena> StreamArena::of_stream(unsigned long long id) {
  static std::mutex guard;
  static std::map<std::pair<int, unsigned long long>, std::weak_ptr<StreamArena>> arenas;
  const std::scoped_lock lock(guard);
  std::erase_if(arenas, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<StreamArena>& known = arenas[{current_device(), id}];
  std::shared_ptr<StreamArena> arena = known.lock();
  if (arena == nullptr) known = arena = std::make_shared<StreamArena>();
  return arena;
}

void StreamArena::give_back(Stream other) {
  const std::scoped_lock lock(mutex);
  if (!last_run) return;
  driver().wait_for_event(other, last_run.get(), 0);
  last_run.reset();
  memory.release(other);
}

}  // namespace braze::runtime::cuda
