find_package(nlohmann_json REQUIRED)
braze_layer(frontend braze_ir nlohmann_json::nlohmann_json)
