#include "shared_memory.h"

#include "memory.h"

namespace braze::emulator {

void SharedMemory::record(Access access, uintptr_t address, size_t size) {
  const uint32_t phase = block_.phase();
  const auto thread = static_cast<uint16_t>(block_.thread_index());
  const bool writes = access == Access::Write;
  const size_t begin = address - reinterpret_cast<uintptr_t>(bytes_.data());
  for (size_t offset = begin; offset < begin + size; ++offset) {
    std::vector<History>& page = pages_[offset / kPageSize];
    if (page.empty()) page.resize(kPageSize);
    History& history = page[offset % kPageSize];
    if (history.phase != phase) {
      if (history.phase < block_.first_phase()) bytes_[offset] = static_cast<char>(kPoison);
      history = {.phase = phase, .thread = thread, .is_written = writes};
    } else if (history.thread == thread && !history.has_many_readers) {
      history.is_written |= writes;
    } else if (writes || history.is_written) {
      report_race(access, history);
    } else {
      history.has_many_readers = true;
    }
  }
}

void SharedMemory::report_race(Access access, const History& history) const {
  fail(CUDA_ERROR_LAUNCH_FAILED,
       "is in a race: it {} shared memory that {} {}, with no barrier between them", verb(access),
       history.has_many_readers ? "other threads" : fmt::format("thread {}", history.thread),
       history.is_written ? "wrote" : "read");
}

}  // namespace braze::emulator
