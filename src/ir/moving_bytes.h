#pragma once

// Weights pass from a file's contents to tensors, and from those to an artifact. Giving each page
// back as soon as it is copied keeps them from being in memory twice.

#include <cstddef>
#include <span>

namespace braze {

/// Gives the whole pages within `bytes` back to the system. Their contents are then unspecified.
void discard(std::span<const std::byte> bytes);

/// Copies `from` to `to`, and discards it.
void move_bytes(std::span<const std::byte> from, std::byte* to);

}  // namespace braze
