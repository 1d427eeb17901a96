#include "runtime/openmp.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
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
  auto body = [&job, get_thread_num = entries_.get_thread_num] {
    if (const int member = get_thread_num(); member < job.members()) job.work(member);
  };
  // libgomp ends the threads that a smaller team leaves out, so keep the host's team whole.
  entries_.parallel([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body,
                    std::max(job.members(), team_size()), 0);
}

}  // namespace braze::runtime
