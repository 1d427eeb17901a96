#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "fuzz/mutators.h"

namespace braze::fuzz {
namespace {

/// Views into one text.
using Pieces = std::vector<std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_token(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '$' ||
         c == '-';
}

bool is_number(std::string_view token) {
  return is_digit(token[token.size() > 1 && token[0] == '-']);
}

Pieces tokens_of(std::string_view text, bool numbers) {
  Pieces tokens;
  for (const char* end = text.begin(); end != text.end();) {
    const char* begin = std::find_if(end, text.end(), is_in_token);
    end = std::find_if_not(begin, text.end(), is_in_token);
    if (begin != end && is_number({begin, end}) == numbers) tokens.emplace_back(begin, end);
  }
  return tokens;
}

/// What lies between the commas of each list in square brackets.
Pieces items_of(std::string_view text) {
  Pieces items;
  // For each open bracket, where its current item starts; or null if it holds no list.
  std::vector<const char*> starts = {nullptr};
  for (const char& c : text) {
    if ((c == ',' || c == ']') && starts.back() != nullptr) {
      items.emplace_back(starts.back(), &c);
      starts.back() = &c + 1;
    }
    if (c == '[' || c == '{' || c == '(') starts.push_back(c == '[' ? &c + 1 : nullptr);
    if ((c == ']' || c == '}' || c == ')') && starts.size() > 1) starts.pop_back();
  }
  return items;
}

/// The lines of `text`, each with its newline.
Pieces lines_of(std::string_view text) {
  Pieces lines;
  for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.remove_prefix(end + 1))
    lines.push_back(text.substr(0, end + 1));
  return lines;
}

/// `text` with each of `pieces` replaced by `with`. The pieces must be in order, and not overlap.
std::string replaced(std::string_view text, const Pieces& pieces, std::string_view with) {
  std::string result;
  const char* rest = text.begin();
  for (const std::string_view piece : pieces) {
    result.append(rest, piece.begin()).append(with);
    rest = piece.end();
  }
  return result.append(rest, text.end());
}

std::string number_for(std::string_view old, Random& random) {
  if (old.find('.') != std::string_view::npos) return fmt::format("{:e}", awkward_real(random));
  return std::to_string(awkward_integer(random));
}

std::string change_token(std::string_view text, bool is_a_number, Random& random) {
  Pieces tokens = tokens_of(text, is_a_number);
  if (tokens.empty()) return std::string(text);
  const std::string_view old = pick(tokens, random);
  std::string token = is_a_number ? number_for(old, random) : std::string(pick(tokens, random));
  if (old == "true" || old == "false") token = old == "true" ? "false" : "true";
  if (random() % 4 != 0) return replaced(text, {old}, token);
  // Change every occurrence: shapes still agree only if a size changes everywhere.
  std::erase_if(tokens, [&](std::string_view other) { return other != old; });
  return replaced(text, tokens, token);
}

std::string change_item(std::string_view text, Random& random) {
  const Pieces items = items_of(text);
  if (items.empty()) return std::string(text);
  const std::string_view item = pick(items, random);
  if (random() % 2 == 0) return replaced(text, {item}, fmt::format("{0},{0}", item));
  // Remove the item together with one neighbouring comma, if there is one.
  const char* begin = item.begin() - (item.begin()[-1] == ',' ? 1 : 0);
  const char* end = item.end() + (begin == item.begin() && *item.end() == ',' ? 1 : 0);
  return replaced(text, {std::string_view(begin, end)}, "");
}

std::string change_line(std::string_view text, Random& random) {
  const Pieces lines = lines_of(text);
  if (lines.size() < 2) return change_item(text, random);
  const std::string_view line = pick(lines, random);
  if (random() % 2 == 0) return replaced(text, {line}, "");
  return replaced(text, {line}, fmt::format("{}{}", line, pick(lines, random)));
}

}  // namespace

std::string mutate_text(std::string_view text, Random& random) {
  switch (random() % 8) {
    case 0:
      return change_item(text, random);
    case 1:
    case 2:
      return change_line(text, random);
    case 3:
    case 4:
      return change_token(text, /*is_a_number=*/false, random);
    default:
      return change_token(text, /*is_a_number=*/true, random);
  }
}

}  // namespace braze::fuzz
