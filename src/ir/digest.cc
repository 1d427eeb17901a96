#include "ir/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace braze {

Digest& Digest::add(const Digest& other) {
  const std::array words = {low, high, other.low, other.high};
  const XXH128_hash_t hash = XXH3_128bits(words.data(), sizeof(words));
  return *this = {hash.low64, hash.high64};
}

Digest& Digest::add(int64_t number) { return add(Digest{static_cast<uint64_t>(number), 0}); }

Digest& Digest::add(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return add(Digest{hash.low64, hash.high64});
}

}  // namespace braze
