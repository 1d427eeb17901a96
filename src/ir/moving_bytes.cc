#include "ir/moving_bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

namespace braze {

void discard(std::span<const std::byte> bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  void* start = const_cast<std::byte*>(bytes.data());
  if (size_t size = bytes.size(); std::align(page, page, start, size) != nullptr)
    madvise(start, size / page * page, MADV_DONTNEED);
}

void move_bytes(std::span<const std::byte> from, std::byte* to) {
  constexpr size_t kPieceBytes = size_t{4} << 20;
  for (size_t done = 0; done < from.size(); done += kPieceBytes) {
    const auto piece = from.subspan(done, std::min(kPieceBytes, from.size() - done));
    std::ranges::copy(piece, to + done);
    discard(piece);
  }
}

}  // namespace braze
