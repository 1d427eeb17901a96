#include "tuning/protocol/messages.h"

#include <nlohmann/json.hpp>

#include "ir/diagnostics.h"
#include "tuning/protocol/program_json.h"

namespace braze {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hardware, target, machine, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, name, family, tuning, features, extensions, vector_bytes,
                                   vector_registers, has_fma, has_f16_casts, l1_ways, l2_bytes,
                                   cores, cuda_architecture, shared_bytes)

namespace tuning {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, failure, hardware, target, usual_seconds,
                                   candidate_seconds)

namespace {

using Json = nlohmann::json;

/// Messages are CBOR, because names may hold bytes that JSON text cannot.
std::string to_bytes(Json json) {
  json["release"] = BRAZE_VERSION;
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

Json from_bytes(std::string_view bytes) {
  Json json = Json::from_cbor(bytes, /*strict=*/true, /*allow_exceptions=*/false);
  if (!json.is_object() || json["release"] != BRAZE_VERSION)
    refuse("the tuner and a worker are not both braze " BRAZE_VERSION);
  return json;
}

}  // namespace

std::string encode(const Question& question) {
  Json json = {{"target", question.target}};
  if (const auto& request = question.request) {
    json["request"] = {{"usual", encode_program(request->usual)},
                       {"rival", request->rival ? encode_program(*request->rival) : Json()},
                       {"variant", request->variant},
                       {"settings", request->settings},
                       {"sizes", request->sizes},
                       {"model_bytes", request->model_bytes},
                       {"is_confirmation", request->is_confirmation}};
  }
  return to_bytes(std::move(json));
}

std::string encode(const Answer& answer) { return to_bytes(answer); }

Question decode_question(std::string_view bytes) {
  const Json json = from_bytes(bytes);
  Question question{json.at("target")};
  if (!json.contains("request")) return question;
  const Json& request = json.at("request");
  const Json& rival = request.at("rival");
  question.request = {
      .usual = decode_program(request.at("usual")),
      .rival = rival.is_null() ? std::nullopt : std::optional(decode_program(rival)),
      .variant = request.at("variant"),
      .settings = request.at("settings").get<Settings>(),
      .sizes = request.at("sizes").get<SymbolValues>(),
      .model_bytes = request.at("model_bytes"),
      .is_confirmation = request.at("is_confirmation")};
  return question;
}

Answer decode_answer(std::string_view bytes) { return from_bytes(bytes).get<Answer>(); }

}  // namespace tuning
}  // namespace braze
