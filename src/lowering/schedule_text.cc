#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <iterator>
#include <sstream>

#include "ir/diagnostics.h"
#include "lowering/steps.h"

namespace braze {
namespace {

struct ActionText {
  std::string operator()(const Split& s) const {
    return fmt::format("split {} by {}", s.loop, s.factor);
  }
  std::string operator()(const Reorder& s) const {
    return fmt::format("reorder {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const Vectorize& s) const {
    const std::string text = fmt::format("vectorize {} by {}", s.loop, s.lanes);
    return s.copies == std::vector{1}
               ? text
               : fmt::format("{} unrolled {}", text, fmt::join(s.copies, "|"));
  }
  std::string operator()(const Unroll& s) const {
    return fmt::format("unroll {} by {}", s.loop, fmt::join(s.copies, "|"));
  }
  std::string operator()(const Parallel& s) const { return "parallel " + s.level.loop; }
  std::string operator()(const Spread& s) const {
    return fmt::format("spread {} in runs of {}", s.loop, s.run);
  }
  std::string operator()(const Share& s) const { return "share " + s.level.loop; }
  std::string operator()(const Subtotal& s) const { return "subtotal " + s.loop; }
  std::string operator()(const Online& s) const { return "online over " + s.loop; }
  std::string operator()(const Skip& s) const { return "skip idle " + s.loop; }
  std::string operator()(const ReadAhead& s) const {
    return fmt::format("read {} ahead in {} steps of {}", s.buffer, s.passes, s.loop);
  }
  std::string operator()(const Stream& s) const {
    return fmt::format("stream {} {} steps of {} ahead", s.buffer, s.distance, s.loop);
  }
  std::string operator()(const Keep& s) const {
    return fmt::format("keep %{} before {} at {}", s.value, s.before, s.level.loop);
  }
  std::string operator()(const Pack& s) const { return "pack " + s.buffer; }
  std::string operator()(const Inline& /*s*/) const { return "inline"; }
  std::string operator()(const Collapse& s) const {
    return fmt::format("collapse {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const RunIn& s) const { return "run in " + to_string(s.team); }
  std::string operator()(const Bind& s) const {
    return fmt::format("bind {} to {}", s.loop, to_string(s.binding));
  }
  std::string operator()(const Publish& s) const {
    return s.is_swizzled ? "publish, swizzled" : fmt::format("publish, padded by {}", s.padding);
  }
  std::string operator()(const Pad& s) const {
    return fmt::format("pad {} to {}", s.loop, s.length);
  }
  std::string operator()(const Pipeline& s) const {
    return fmt::format("pipeline {} by {}", s.loop, s.depth);
  }
  std::string operator()(const MultiplyWith& s) const {
    return fmt::format("multiply {} with {}", s.loop, s.instruction);
  }
  std::string operator()(const Tensorize& s) const { return "tensorize with " + s.instruction; }
  std::string operator()(const LoadFragments& /*s*/) const { return "load fragments"; }
  std::string operator()(const Align& s) const {
    return fmt::format("align {} to {}", s.loop, s.lanes);
  }
  std::string operator()(const Limit& s) const {
    return fmt::format("limit {} to {}", s.loop, s.most);
  }
  std::string operator()(const When& s) const {
    return fmt::format("when {} runs {} to {} times", s.loop, s.least, s.most);
  }
};

using Words = std::vector<std::string>;

Words words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

bool read(std::string_view word, std::string& field) {
  field = word;
  return true;
}

bool read(std::string_view word, std::integral auto& field) {
  const auto [end, error] = std::from_chars(word.begin(), word.end(), field);
  return error == std::errc() && end == word.end() && field >= 0;
}

/// Reads numbers with bars between them, as in `4|2|1`.
bool read(std::string_view word, std::vector<int>& field) {
  field.clear();
  for (size_t begin = 0, end = 0; end < word.size(); begin = end + 1) {
    end = std::min(word.find('|', begin), word.size());
    if (!read(word.substr(begin, end - begin), field.emplace_back())) return false;
  }
  return true;
}

/// Whether `words` match `form`. Each `_` in the form is read into the next of `fields`, and may
/// have a prefix, as in `%_`.
bool match(const Words& words, std::string_view form, auto&... fields) {
  const Words expected = words_of(form);
  if (words.size() != expected.size()) return false;
  Words given;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool is_field = expected[i].ends_with('_');
    const std::string prefix = expected[i].substr(0, expected[i].size() - 1);
    if (is_field ? !words[i].starts_with(prefix) : words[i] != expected[i]) return false;
    if (is_field) given.push_back(words[i].substr(prefix.size()));
  }
  [[maybe_unused]] auto next = given.begin();
  return (read(*next++, fields) && ...);
}

std::optional<Action> parse_action(const Words& w) {
  if (w.size() > 1 && w[0] == "reorder") return Reorder{{w.begin() + 1, w.end()}};
  if (w.size() > 1 && w[0] == "collapse") return Collapse{{w.begin() + 1, w.end()}};
  if (match(w, "inline")) return Inline{};
  if (Split s{}; match(w, "split _ by _", s.loop, s.factor)) return s;
  if (Vectorize s{}; match(w, "vectorize _ by _", s.loop, s.lanes)) return s;
  if (Vectorize s{}; match(w, "vectorize _ by _ unrolled _", s.loop, s.lanes, s.copies)) return s;
  if (Unroll s{}; match(w, "unroll _ by _", s.loop, s.copies)) return s;
  if (Parallel s{}; match(w, "parallel _", s.level.loop)) return s;
  if (Spread s{}; match(w, "spread _ in runs of _", s.loop, s.run)) return s;
  if (Share s{}; match(w, "share _", s.level.loop)) return s;
  if (Subtotal s{}; match(w, "subtotal _", s.loop)) return s;
  if (Online s{}; match(w, "online over _", s.loop)) return s;
  if (Skip s{}; match(w, "skip idle _", s.loop)) return s;
  if (Stream s{}; match(w, "stream _ _ steps of _ ahead", s.buffer, s.distance, s.loop)) return s;
  if (ReadAhead s{}; match(w, "read _ ahead in _ steps of _", s.buffer, s.passes, s.loop)) return s;
  if (Keep s{}; match(w, "keep %_ before _ at _", s.value, s.before, s.level.loop)) return s;
  if (Pack s{}; match(w, "pack _", s.buffer)) return s;
  if (Bind s{}; match(w, "bind _ to _ threads _ apart", s.loop, s.binding.count, s.binding.stride))
    return s;
  if (Publish s{}; match(w, "publish, padded by _", s.padding)) return s;
  if (match(w, "publish, swizzled")) return Publish{.is_swizzled = true};
  if (Pad s{}; match(w, "pad _ to _", s.loop, s.length)) return s;
  if (Pipeline s{}; match(w, "pipeline _ by _", s.loop, s.depth)) return s;
  if (MultiplyWith s{}; match(w, "multiply _ with _", s.loop, s.instruction)) return s;
  if (Tensorize s{}; match(w, "tensorize with _", s.instruction)) return s;
  if (match(w, "load fragments")) return LoadFragments{};
  if (Align s{}; match(w, "align _ to _", s.loop, s.lanes)) return s;
  if (Limit s{}; match(w, "limit _ to _", s.loop, s.most)) return s;
  if (When s{}; match(w, "when _ runs _ to _ times", s.loop, s.least, s.most)) return s;
  for (const std::string_view kind : {"team", "teams", "interleaved team", "interleaved teams"}) {
    Team s{.is_interleaved = kind.starts_with("interleaved")};
    if (match(w, fmt::format("run in _ {} of _", kind), s.per_block, s.size)) return RunIn{s};
  }
  // Older spellings, which stored schedules still have.
  if (Vectorize s{}; match(w, "tile _ in _ x _", s.loop, s.copies, s.lanes)) return s;
  if (Keep s{}; match(w, "keep %_ before _ at depth _", s.value, s.before, s.level.loop)) return s;
  return std::nullopt;
}

}  // namespace

Step parse_step(std::string_view text) {
  const Words words = words_of(text);
  const bool has_stage = !words.empty() && words[0].ends_with(':');
  const auto action = has_stage ? parse_action({words.begin() + 1, words.end()}) : std::nullopt;
  if (!action) refuse("'{}' is not a step, such as 'out0: split $i0 by 8'", fmt::join(words, " "));
  return {words[0].substr(0, words[0].size() - 1), *action};
}

std::string to_string(const Step& step) {
  return step.stage + ": " + std::visit(ActionText{}, step.action);
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule) text += to_string(step) + "\n";
  return text;
}

}  // namespace braze
