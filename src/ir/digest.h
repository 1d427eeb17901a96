#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace braze {

/// A 128-bit hash of a structure, which stands in for it: equal digests mean equal structures.
/// That gives immutable nodes constant-time equality with no interning table to share or lock.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  Digest& add(const Digest& other);
  Digest& add(int64_t number);
  Digest& add(std::span<const std::byte> bytes);
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

struct DigestHash {
  size_t operator()(const Digest& digest) const { return digest.low; }
};

}  // namespace braze
