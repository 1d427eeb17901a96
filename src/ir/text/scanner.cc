#include "ir/text/scanner.h"

#include <algorithm>
#include <charconv>

#include "ir/diagnostics.h"
#include "ir/text/syntax.h"

namespace braze::text {

std::string quote(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : bytes) {
    if (c == '"' || c == '\\') text += '\\';
    text += c >= ' ' && c <= '~' ? std::string(1, c)
                                 : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return text + '"';
}

char Scanner::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  return rest_.empty() || rest_[0] == '#' ? '\n' : rest_[0];
}

bool Scanner::accept(std::string_view tokens) {
  if (at_end() || !rest_.starts_with(tokens)) return false;
  const std::string_view after = rest_.substr(tokens.size());
  if (is_word_character(tokens.back()) && !after.empty() && is_word_character(after[0]))
    return false;
  rest_ = after;
  return true;
}

void Scanner::expect(std::string_view tokens) {
  if (!accept(tokens)) refuse_for_lack_of(fmt::format("'{}'", tokens));
}

void Scanner::refuse_for_lack_of(std::string_view what) {
  constexpr size_t kShown = 20;
  refuse("expected {}, found {}", what,
         at_end() ? "the end of the line" : quote(rest_.substr(0, kShown)));
}

std::string_view Scanner::take_while(bool (*belongs)(char), std::string_view what) {
  if (!belongs(peek())) refuse_for_lack_of(what);
  const std::string_view token(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
  rest_.remove_prefix(token.size());
  return token;
}

std::string_view Scanner::word(std::string_view what) {
  return take_while(is_word_character, what);
}

std::string_view Scanner::numeral() {
  return take_while([](char c) { return is_word_character(c) || c == '-' || c == '+' || c == '.'; },
                    "a number");
}

int64_t Scanner::magnitude(bool is_negative) {
  const std::string text = (is_negative ? "-" : "") + std::string(take_while(is_digit, "a number"));
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc())
    refuse("a number does not fit in 64 bits");
  return value;
}

std::string Scanner::quoted() {
  if (!accept("\"")) refuse_for_lack_of("text in quotes");
  std::string bytes;
  while (!rest_.empty()) {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    if (c == '"') return bytes;
    bytes += c == '\\' ? escaped() : c;
  }
  refuse("a quotation does not end");
}

/// Takes the escape that follows a backslash, and returns the byte that it stands for.
char Scanner::escaped() {
  const std::string_view text = rest_.substr(0, rest_.starts_with('x') ? 3 : 1);
  rest_.remove_prefix(text.size());
  if (text == "\"" || text == "\\") return text[0];
  uint8_t byte = 0;
  const char* end = text.data() + text.size();
  if (text.size() != 3 || std::from_chars(text.data() + 1, end, byte, 16).ptr != end)
    refuse("a backslash needs a quote, a backslash, or x and two hexadecimal digits");
  return static_cast<char>(byte);
}

}  // namespace braze::text
