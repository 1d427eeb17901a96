#include "runtime/artifact/mapping.h"

#include <sys/mman.h>

#include "runtime/artifact/file.h"
#include "runtime/failure.h"

namespace braze::runtime {

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

Mapping Mapping::allocate(size_t size) {
  if (size == 0) return {};
  // Linux aligns a mapping to huge pages only if its length is a multiple of one.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t length = size < kHugePage ? size : ((size - 1) | (kHugePage - 1)) + 1;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(BRAZE_OUT_OF_MEMORY, "cannot allocate ", size, " bytes");
  madvise(start, length, MADV_HUGEPAGE);
  return {start, length};
}

Mapping Mapping::of_file(const File& file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail_to("map the file");
  return {start, size};
}

}  // namespace braze::runtime
