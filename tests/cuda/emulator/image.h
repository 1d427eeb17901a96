#pragma once

#include <string>

namespace braze::emulator {

/// The emulator's stand-in for a cubin or PTX: the source, then the real one. The NVRTC shim makes
/// it, braze stores it in an artifact, and the driver double loads it.
struct Image {
  bool is_ptx;
  int architecture;
  std::string source;

  /// Encodes the image as one line of PTX comment. The source is in hexadecimal, so that a test
  /// that searches the PTX for an instruction cannot match it.
  [[nodiscard]] std::string encode() const;
  /// Reads the line that `encode` wrote, and ignores what follows. Fails on anything else.
  static Image decode(const char* bytes);

  /// A cubin runs within its major version, and PTX on any later card.
  [[nodiscard]] bool runs_on(int card_architecture) const;
};

}  // namespace braze::emulator
