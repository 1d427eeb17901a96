#pragma once

#include <string>

namespace braze::emulator {

/// What the NVRTC shim hands to the driver double, by way of the product, in place of machine code.
struct Image {
  bool is_ptx;
  int architecture;
  std::string source;

  /// One line, which is a comment in PTX and which no search for an instruction matches.
  [[nodiscard]] std::string encode() const;
  /// Ignores what follows the line. Fails on anything that `encode` did not write.
  static Image decode(const char* bytes);

  /// A cubin runs within its major version, and PTX on any later card.
  [[nodiscard]] bool runs_on(int card_architecture) const;
};

}  // namespace braze::emulator
