#pragma once

// The tokens of a graph's text form.

#include <cstdint>
#include <string>
#include <string_view>

namespace braze::text {

/// `bytes` in quotes, with escapes for all but printable ASCII.
std::string quote(std::string_view bytes);

/// Takes tokens from the front of one line. Its errors leave the line number for the caller to add.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) {}

  /// The next token's first character; or a line feed, if no more than a comment is left.
  char peek();
  bool at_end() { return peek() == '\n'; }

  /// Takes `tokens` if they come next. A word does not match the start of a longer one.
  bool accept(std::string_view tokens);
  void expect(std::string_view tokens);
  [[noreturn]] void refuse_for_lack_of(std::string_view what);

  /// Takes a run of letters, digits and underscores. If there is none, the error expects `what`.
  std::string_view word(std::string_view what);
  /// As `word`, but with signs and points too.
  std::string_view numeral();
  /// Takes digits with no sign, and returns their value, negated if `is_negative`.
  int64_t magnitude(bool is_negative);
  int64_t integer() { return magnitude(accept("-")); }
  /// Takes text in quotes, and undoes the escapes of `quote`.
  std::string quoted();

 private:
  std::string_view take_while(bool (*belongs)(char), std::string_view what);
  char escaped();

  std::string_view rest_;
};

}  // namespace braze::text
