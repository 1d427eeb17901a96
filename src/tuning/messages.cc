#include "tuning/messages.h"

#include <nlohmann/json.hpp>

#include "ir/diagnostics.h"
#include "tuning/program_json.h"

namespace braze {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hardware, target, machine, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, name, family, tuning, features, vector_bytes,
                                   vector_registers, has_fma, has_f16_casts, l1_ways, l2_bytes,
                                   cores, cuda_architecture)

namespace tuning {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, failure, hardware, target, usual_seconds,
                                   candidate_seconds)

namespace {

using Json = nlohmann::json;

/// As CBOR, whose strings may hold any bytes.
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
  if (const auto& job = question.job) {
    json["job"] = {{"usual", encode_program(job->usual)},
                   {"rival", job->rival ? encode_program(*job->rival) : Json()},
                   {"variant", job->variant},
                   {"settings", job->settings},
                   {"sizes", job->sizes},
                   {"model_bytes", job->model_bytes},
                   {"is_long_look", job->is_long_look}};
  }
  return to_bytes(std::move(json));
}

std::string encode(const Answer& answer) { return to_bytes(answer); }

Question decode_question(std::string_view bytes) {
  const Json json = from_bytes(bytes);
  Question question{json.at("target")};
  if (!json.contains("job")) return question;
  const Json& job = json.at("job");
  const Json& rival = job.at("rival");
  question.job = {.usual = decode_program(job.at("usual")),
                  .rival = rival.is_null() ? std::nullopt : std::optional(decode_program(rival)),
                  .variant = job.at("variant"),
                  .settings = job.at("settings").get<Settings>(),
                  .sizes = job.at("sizes").get<Sizes>(),
                  .model_bytes = job.at("model_bytes"),
                  .is_long_look = job.at("is_long_look")};
  return question;
}

Answer decode_answer(std::string_view bytes) { return from_bytes(bytes).get<Answer>(); }

}  // namespace tuning
}  // namespace braze
