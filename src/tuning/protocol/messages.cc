#include "tuning/protocol/messages.h"

#include <nlohmann/json.hpp>

#include "ir/diagnostics.h"

namespace braze {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hardware, target, machine, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, name, family, tuning, features, extensions, vector_bytes,
                                   vector_registers, has_fma, has_f16_casts, l1_ways, l2_bytes,
                                   multiprocessors, cuda_architecture, shared_bytes, code_budget,
                                   forms_chains)

namespace tuning {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConstantSummary, bytes, least, greatest, mean, deviation, number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelOutline, text, constants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, model, precision, sizes, elements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Move, kernel, structure, variant, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, usual, candidate, failure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, failure, hardware, target, whole, parts, computed)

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
    json["subject"] = *question.subject;
    json["request"] = {{"plan", request->plan},
                       {"rival", request->rival ? Json(*request->rival) : Json()},
                       {"moves", request->moves},
                       {"is_confirmation", request->is_confirmation}};
  }
  return to_bytes(std::move(json));
}

std::string encode(const Answer& answer) { return to_bytes(answer); }

Question decode_question(std::string_view bytes, Subject& subject) {
  const Json json = from_bytes(bytes);
  Question question{json.at("target")};
  if (!json.contains("request")) return question;
  const Json& request = json.at("request");
  const Json& rival = request.at("rival");
  json.at("subject").get_to(subject);
  question.subject = &subject;
  question.request = {
      .plan = request.at("plan").get<Settings>(),
      .rival = rival.is_null() ? std::nullopt : std::optional(rival.get<Settings>()),
      .moves = request.at("moves").get<std::vector<Move>>(),
      .is_confirmation = request.at("is_confirmation")};
  return question;
}

Answer decode_answer(std::string_view bytes) {
  auto answer = from_bytes(bytes).get<Answer>();
  answer.target.machine = answer.target.is_gpu() ? kGpuModel : kCpuModel;
  return answer;
}

}  // namespace tuning
}  // namespace braze
