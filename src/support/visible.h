#pragma once

// Escapes text for messages: names and paths may hold any bytes, and must not control the terminal
// that shows them. Header-only, because the compiler and the runtime share no library.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace braze {

struct Utf8Character {
  char32_t code;
  size_t bytes;
};

/// Decodes the first character of `text`, which must not be empty. Returns nothing if `text` does
/// not start with well-formed UTF-8.
constexpr std::optional<Utf8Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return Utf8Character{lead, 1};
  const size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < bytes) return std::nullopt;
  char32_t code = lead & (0x7f >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  const bool is_overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (is_overlong || is_surrogate || code > 0x10ffff) return std::nullopt;
  return Utf8Character{code, bytes};
}

/// True for C0, DEL and C1, for Unicode's line and paragraph separators, and for the characters
/// that set the direction of text.
constexpr bool is_control(char32_t code) {
  const auto is_in = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code < 0x20 || is_in(0x7f, 0x9f) || code == 0x61c || is_in(0x200e, 0x200f) ||
         is_in(0x2028, 0x202e) || is_in(0x2066, 0x2069);
}

/// `text` as one line of UTF-8. Control characters are spelt out, as \x1b or \u202e, and so are
/// bytes that are not UTF-8. Applying it twice changes nothing more.
inline std::string visible(std::string_view text) {
  std::string shown;
  const auto spell = [&](const char* prefix, char32_t code, int digits) {
    shown += prefix;
    while (digits-- > 0) shown += "0123456789abcdef"[code >> (4 * digits) & 0xf];
  };
  while (!text.empty()) {
    const std::optional<Utf8Character> character = first_character(text);
    const size_t bytes = character ? character->bytes : 1;
    if (character && !is_control(character->code)) {
      shown += text.substr(0, bytes);
    } else if (bytes > 1) {
      spell("\\u", character->code, 4);
    } else if (text[0] == '\0') {
      shown += "\\0";
    } else {
      spell("\\x", static_cast<unsigned char>(text[0]), 2);
    }
    text.remove_prefix(bytes);
  }
  return shown;
}

}  // namespace braze
