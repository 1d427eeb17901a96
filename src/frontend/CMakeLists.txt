find_package(nlohmann_json REQUIRED)
braze_layer(frontend USES target LINKS nlohmann_json::nlohmann_json)
