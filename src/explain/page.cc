#include "explain/page.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace braze::explain {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kTemplate =
#include "page.inc"
    ;
constexpr std::string_view kPlaceholder = "{{explanation}}";

}  // namespace

NLOHMANN_JSON_SERIALIZE_ENUM(TensorText::Kind, {{TensorText::Kind::Input, "input"},
                                                {TensorText::Kind::Output, "output"},
                                                {TensorText::Kind::Constant, "constant"},
                                                {TensorText::Kind::Temporary, "temporary"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorText, kind, name, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Instructions, all, single)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Producer, launch, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariantText, name, condition, schedule, loops, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelText, name, shape, definition, variants)

namespace {

Json json_of(const LaunchText& launch) {
  Json json = {{"kernel", launch.kernel},      {"nodes", launch.nodes}, {"reads", launch.reads},
               {"writes", launch.writes},      {"bytes", launch.bytes}, {"repeats", launch.repeats},
               {"producers", launch.producers}};
  if (const auto& work = launch.work) {
    json["work"] = {{"bytes", work->bytes}, {"operations", work->operations}};
    json["work"]["instructions"] = work->instructions;
    if (work->seconds) json["work"]["seconds"] = *work->seconds;
    if (work->shortfall) json["work"]["shortfall"] = *work->shortfall;
  }
  if (launch.chain) json["chain"] = *launch.chain;
  return json;
}

Json json_of(const Explanation& explanation) {
  // Pages get passed around, so the model's folder stays out.
  Json json = {{"source", std::filesystem::path(explanation.source).filename().string()},
               {"target", explanation.target},
               {"opCount", explanation.op_count},
               {"kernels", explanation.kernels},
               {"launches", Json::array()},
               {"sizes", Json::array()}};
  for (const LaunchText& launch : explanation.launches) json["launches"].push_back(json_of(launch));
  for (const auto& [name, size] : explanation.sizes) {
    json["sizes"].push_back(Json::array({name, size}));
  }
  if (const auto& roof = explanation.roof) {
    json["roof"] = {{"bytesPerSecond", roof->bytes_per_second},
                    {"operationsPerSecond", roof->operations_per_second},
                    {"threads", roof->threads}};
  }
  return json;
}

/// `json` as text that is safe inside a script element. Only "<" can end the element or start a
/// comment in it, so that character is escaped. Bytes that are not UTF-8 become U+FFFD.
std::string script_text(const Json& json) {
  std::string text;
  for (char c : json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

std::string html_page(const Explanation& explanation) {
  std::string page(kTemplate);
  page.replace(page.find(kPlaceholder), kPlaceholder.size(), script_text(json_of(explanation)));
  return page;
}

}  // namespace braze::explain
