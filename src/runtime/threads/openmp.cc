#include "runtime/threads/openmp.h"

#include <dlfcn.h>
#include <link.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <string>
#include <string_view>

namespace braze::runtime {
namespace {

/// Grows with every library that the process loads, and takes nanoseconds to read.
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

/// Empty if there is none. Python packages bundle copies under names like libgomp-a34b3233.so.1,
/// privately, so no symbol look-up finds them. Of several, PyTorch's is the one at work.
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
struct Barrier {
#ifdef __SANITIZE_THREAD__
  void arrive() { __tsan_release(this); }
  void leave() { __tsan_acquire(this); }
#else
  void arrive() {}
  void leave() {}
#endif
};

}  // namespace

OpenMP::Entries OpenMP::find_entries() {
  const std::string path = path_of_libgomp();
  if (path.empty()) return {};
  // Never closed, so the entries stay valid.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  Entries entries;
  const bool complete = library != nullptr && resolve(library, "GOMP_parallel", entries.parallel) &&
                        resolve(library, "omp_get_max_threads", entries.get_max_threads) &&
                        resolve(library, "omp_get_thread_num", entries.get_thread_num);
  return complete ? entries : Entries{};
}

bool OpenMP::is_loaded() {
  if (const auto count = libraries_ever_loaded(); count != libraries_seen_) {
    entries_ = find_entries();
    libraries_seen_ = count;
  }
  return entries_.parallel != nullptr;
}

void OpenMP::run(const Job& job) const {
  struct Region {
    Barrier start;
    Barrier end;
    const Job& job;
    int (*get_thread_num)();
  } region = {{}, {}, job, entries_.get_thread_num};
  const auto body = [](void* data) {
    auto& shared = *static_cast<Region*>(data);
    shared.start.leave();
    if (const int member = shared.get_thread_num(); member < shared.job.members())
      shared.job.work(member);
    shared.end.arrive();
  };
  region.start.arrive();
  // libgomp ends the threads that a smaller team leaves out, so keep the host's team whole.
  entries_.parallel(body, &region, team_size(), 0);
  region.end.leave();
}

}  // namespace braze::runtime
