find_package(nlohmann_json REQUIRED)
braze_layer(explain braze_tuning nlohmann_json::nlohmann_json)
