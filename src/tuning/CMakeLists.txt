find_package(nlohmann_json REQUIRED)
braze_layer(tuning USES driver LINKS nlohmann_json::nlohmann_json)
set_property(SOURCE protocol/messages.cc
  PROPERTY COMPILE_DEFINITIONS BRAZE_VERSION="${PROJECT_VERSION}")
