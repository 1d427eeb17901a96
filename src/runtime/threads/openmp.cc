#include "runtime/threads/openmp.h"

#include <dlfcn.h>
#include <link.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <string>
#include <string_view>

#include "runtime/threads/taker.h"

namespace braze::runtime {
namespace {

/// A count that grows with every library that the process loads. It takes nanoseconds to read.
unsigned long long libraries_ever_loaded() {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* result) {
        *static_cast<unsigned long long*>(result) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// The path of a loaded libgomp, or empty. Python packages load their own copies privately, under
/// names like libgomp-a34b3233.so.1, so a symbol look-up would miss them. PyTorch's copy is
/// preferred, since its threads are the ones that spin.
std::string path_of_libgomp() {
  std::string found;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* result) {
        auto& best = *static_cast<std::string*>(result);
        const std::string_view path = library->dlpi_name;
        if (path.substr(path.rfind('/') + 1).starts_with("libgomp") &&
            (best.empty() || path.find("/torch") != std::string_view::npos)) {
          best = path;
        }
        return 0;
      },
      &found);
  return found;
}

template <typename Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

/// Tells TSan of the barriers at both ends of a parallel region, which it cannot see in libgomp.
struct TsanBarrier {
#ifdef __SANITIZE_THREAD__
  void arrive() { __tsan_release(this); }
  void leave() { __tsan_acquire(this); }
#else
  void arrive() {}
  void leave() {}
#endif
};

}  // namespace

OpenMP::EntryPoints OpenMP::find_entry_points() {
  const std::string path = path_of_libgomp();
  if (path.empty()) return {};
  // The library is never closed, so the entry points stay valid.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  EntryPoints entry_points;
  const bool complete = library != nullptr &&
                        resolve(library, "GOMP_parallel", entry_points.parallel) &&
                        resolve(library, "omp_get_max_threads", entry_points.get_max_threads) &&
                        resolve(library, "omp_get_thread_num", entry_points.get_thread_num);
  return complete ? entry_points : EntryPoints{};
}

bool OpenMP::is_loaded() {
  if (const auto count = libraries_ever_loaded(); count != libraries_seen_) {
    entry_points_ = find_entry_points();
    libraries_seen_ = count;
  }
  return entry_points_.parallel != nullptr;
}

void OpenMP::work_through(LaunchQueue& queue) const {
  struct Region {
    TsanBarrier start;
    TsanBarrier end;
    LaunchQueue& queue;
    int (*get_thread_num)();
  } region = {{}, {}, queue, entry_points_.get_thread_num};
  const auto body = [](void* data) {
    auto& shared = *static_cast<Region*>(data);
    shared.start.leave();
    // A thread that left the region could not come back.
    for (Taker taker(shared.queue, shared.get_thread_num()); taker.step() || taker.stand_by();)
      continue;
    shared.end.arrive();
  };
  region.start.arrive();
  // libgomp ends the threads that a smaller team leaves out, so keep the host's team whole.
  entry_points_.parallel(body, &region, team_size(), 0);
  region.end.leave();
}

}  // namespace braze::runtime
