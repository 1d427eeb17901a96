find_package(nlohmann_json REQUIRED)
braze_layer(tuning braze_driver nlohmann_json::nlohmann_json)
