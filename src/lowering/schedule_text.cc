#include <fmt/format.h>

#include "lowering/schedule.h"

namespace braze {
namespace {

struct ActionText {
  std::string operator()(const Split& s) const {
    return fmt::format("split {} by {}", s.loop, s.factor);
  }
  std::string operator()(const Reorder& s) const {
    return fmt::format("reorder {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const Tile& s) const {
    return fmt::format("tile {} in {}", s.loop, to_string(s.tiling));
  }
  std::string operator()(const Parallel& s) const { return fmt::format("parallel {}", s.depth); }
  std::string operator()(const Share& s) const { return fmt::format("share {}", s.depth); }
  std::string operator()(const Subtotal& s) const { return "subtotal " + s.loop; }
  std::string operator()(const Online& s) const { return "online over " + s.loop; }
  std::string operator()(const ReadAhead& s) const {
    return fmt::format("read {} ahead in {} steps of {}", s.buffer, s.passes, s.loop);
  }
  std::string operator()(const Keep& s) const {
    return fmt::format("keep %{} before {} at depth {}", s.value, s.before, s.depth);
  }
  std::string operator()(const Pack& s) const { return "pack " + s.buffer; }
  std::string operator()(const Inline& /*s*/) const { return "inline"; }
  std::string operator()(const Collapse& s) const {
    return fmt::format("collapse {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const Team& s) const { return "run in " + to_string(s); }
  std::string operator()(const Bind& s) const {
    return fmt::format("bind {} to {}", s.loop, to_string(s.binding));
  }
  std::string operator()(const Publish& s) const {
    return fmt::format("publish, padded by {}", s.padding);
  }
  std::string operator()(const Align& s) const {
    return fmt::format("align {} to {}", s.loop, s.lanes);
  }
  std::string operator()(const Limit& s) const {
    return fmt::format("limit {} to {}", s.loop, s.most);
  }
};

}  // namespace

std::string to_string(const Step& step) {
  return step.stage + ": " + std::visit(ActionText{}, step.action);
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule) text += to_string(step) + "\n";
  return text;
}

}  // namespace braze
